//! Which card a scheduler means by a name or a number.

use crate::collect::device::Device;
use crate::collect::drivers;
use crate::collect::sample::DeviceSample;
use crate::kernel::device_plugin::Id;
use crate::kernel::slurm::{self, Gres};
use crate::os::reader::Reader;
use crate::snapshot::gpu::DeviceKind;
use std::ops::ControlFlow;

/// The address of the card that an id stands for, wholly or in part.
pub fn by_id<'a>(reader: &mut Reader, devices: &'a [DeviceSample], id: &Id) -> Option<&'a str> {
    let render_minor = match id {
        Id::Partition(name) => Some(partition_render_minor(reader, name)?),
        _ => None,
    };
    let is_named = |sample: &&DeviceSample| {
        let device = &sample.device;
        match id {
            Id::Minor(minor) => device.minor == Some(*minor),
            Id::DrmNode(name) => device.nodes.iter().any(|node| node.name == *name),
            Id::Partition(_) => device
                .partitions
                .iter()
                .any(|part| part.render_minor == render_minor),
            Id::Other(name) => {
                let mut instances = sample.reading.mig_instances.iter();
                device.address == *name
                    || device.uuid.as_ref() == Some(name)
                    || instances.any(|instance| instance.uuids.contains(name))
            }
        }
    };
    Some(&devices.iter().find(is_named)?.device.address)
}

fn partition_render_minor(reader: &mut Reader, id: &str) -> Option<u32> {
    let nodes = reader.list(&format!("sys/devices/platform/{id}"), "drm");
    nodes
        .iter()
        .find_map(|name| name.strip_prefix("renderD")?.parse().ok())
}

/// The folders in which `gres.conf` may lie, those of a node without its own configuration last.
const SLURM_FOLDERS: [&str; 4] = [
    "etc/slurm",
    "etc/slurm-llnl",
    "run/slurm/conf",
    "var/spool/slurmd/conf-cache",
];

/// One way in which Slurm may number the GPUs: the address of the card behind each number. A
/// divided card is there once for each of its parts.
pub type Numbering<'a> = Vec<Option<&'a str>>;

/// The one numbering that `gres.conf` gives, or else all that are usual.
pub fn slurm_numberings<'a>(
    reader: &mut Reader,
    devices: &'a [DeviceSample],
    hostname: &str,
) -> Vec<Numbering<'a>> {
    let gpus = devices
        .iter()
        .filter(|sample| sample.device.kind == DeviceKind::Gpu);
    let is_integrated = |sample: &DeviceSample| {
        sample
            .device
            .integrated
            .unwrap_or(sample.reading.looks_integrated)
    };
    let has_discrete = gpus.clone().any(|sample| !is_integrated(sample));
    let mut cards = Vec::from_iter(gpus.filter(|sample| !has_discrete || !is_integrated(sample)));
    cards.sort_by(|a, b| a.device.address.cmp(&b.device.address));
    let with_file = |file: &String| devices.iter().find(|sample| has_file(&sample.device, file));
    match read_gres(reader, hostname) {
        Some(gres) if gres.is_autodetected => {
            // Where files are listed too, Slurm has only those cards.
            cards.retain(|card| {
                gres.files.is_empty() || gres.files.iter().any(|file| has_file(&card.device, file))
            });
            vec![by_parts(cards)]
        }
        Some(gres) => vec![
            gres.files
                .iter()
                .map(|file| Some(with_file(file)?.device.address.as_str()))
                .collect(),
        ],
        None => {
            let mut by_file = cards.clone();
            by_file.sort_by_key(|card| {
                let render_node = card.device.node("renderD").map(|node| node.name.clone());
                (card.device.minor, render_node)
            });
            vec![by_parts(cards), by_parts(by_file)]
        }
    }
}

fn read_gres(reader: &mut Reader, hostname: &str) -> Option<Gres> {
    let configured = std::env::var("SLURM_CONF").unwrap_or_default();
    let configured = configured
        .rsplit_once('/')
        .map(|(folder, _)| folder.trim_start_matches('/'));
    let mut folders = configured.into_iter().chain(SLURM_FOLDERS);
    let folder = folders.find(|folder| reader.is_file(folder, "gres.conf"))?;
    let mut text = String::new();
    let read = reader.lines(folder, "gres.conf", &mut |line| {
        text.extend([&*String::from_utf8_lossy(line), "\n"]);
        ControlFlow::Continue(())
    });
    slurm::gres(&text, hostname).filter(|_| read.is_ok())
}

fn has_file(device: &Device, file: &str) -> bool {
    let own_nodes = drivers::of(device).card_nodes.as_ref().zip(device.minor);
    own_nodes.is_some_and(|(nodes, minor)| file == format!("{}{minor}", nodes.prefix))
        || device.nodes.iter().any(|node| node.name == file)
}

/// MIG devices come after all whole cards.
fn by_parts(mut cards: Vec<&DeviceSample>) -> Numbering<'_> {
    cards.sort_by_key(|card| !card.reading.mig_instances.is_empty());
    let mut addresses = Vec::new();
    for card in cards {
        let instances = card
            .reading
            .mig_instances
            .iter()
            .map(|instance| instance.uuids.len().max(1));
        let parts = card.device.partitions.len().max(instances.sum()).max(1);
        addresses.extend(std::iter::repeat_n(
            Some(card.device.address.as_str()),
            parts,
        ));
    }
    addresses
}
