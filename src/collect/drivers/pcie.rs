//! A PCI device's link and error counters.

use crate::collect::device::{Device, means_asleep};
use crate::kernel::pci;
use crate::os::reader::{LockGroup, Reader};
use crate::snapshot::sensors::{BusErrors, Hardware, Link, PortErrors, add_count};
use crate::text::base_name;
use crate::text::bytes::number;

fn parent(folder: &str) -> Option<&str> {
    folder
        .rsplit_once('/')
        .map(|(parent, _)| parent)
        .filter(|parent| pci::is_address(base_name(parent)))
}

/// Whether a bridge is of a make that cards of this vendor carry.
fn may_be_on_card(reader: &mut Reader, bridge: &str, card_vendor: Option<u16>) -> bool {
    if !matches!(card_vendor, Some(pci::AMD | pci::INTEL)) {
        return false;
    }
    let vendor = reader.value(bridge, "vendor", pci::id);
    // Vega's and Instinct's bridges share their vendor id with the switches in AMD's chipsets,
    // which are numbered 43xx and 57xx.
    if card_vendor == Some(pci::AMD) && vendor == Some(pci::AMD_PLATFORM) {
        let id = reader.value(bridge, "device", pci::id);
        return !matches!(id, Some(0x4300..0x4400 | 0x5700..0x5800));
    }
    vendor == card_vendor
}

/// Newer AMD and Intel cards hold a switch, so the GPU's own files describe a link inside the card.
fn slot_facing<'a>(reader: &mut Reader, folder: &'a str, vendor: Option<u16>) -> &'a str {
    let mut is_on_card = |bridge: &&str| may_be_on_card(reader, bridge, vendor);
    let lower = parent(folder).filter(&mut is_on_card);
    let upper = lower.and_then(parent).filter(&mut is_on_card);
    // The host's root port can be of the same make, and it has no parent.
    [upper, lower]
        .into_iter()
        .flatten()
        .find(|bridge| parent(bridge).is_some())
        .unwrap_or(folder)
}

#[derive(Clone, Copy, Default)]
struct LinkSize {
    generation: Option<u8>,
    width: Option<u8>,
}

/// `which` is `current` or `max`.
fn link_size(reader: &mut Reader, folder: &str, which: &str) -> LinkSize {
    let speed = reader.bytes(folder, &format!("{which}_link_speed"));
    let generation = speed.ok().and_then(pci::generation);
    let width = reader.bytes(folder, &format!("{which}_link_width"));
    LinkSize {
        generation,
        width: width
            .ok()
            .and_then(number)
            .filter(|lanes| (1..=32).contains(lanes)),
    }
}

/// Wakes the device.
pub fn link(reader: &mut Reader, folder: &str, vendor: Option<u16>) -> Option<Link> {
    let card = slot_facing(reader, folder, vendor);
    let current = link_size(reader, card, "current");
    let of_card = link_size(reader, card, "max");
    let of_slot = parent(card)
        .map(|slot| link_size(reader, slot, "max"))
        .unwrap_or_default();
    let lower =
        |card: Option<u8>, slot: Option<u8>| card.map(|card| card.min(slot.unwrap_or(card)));
    let link = Link {
        generation: current.generation,
        width: current.width,
        max_generation: lower(of_card.generation, of_slot.generation),
        max_width: lower(of_card.width, of_slot.width),
        both_ends_known: of_card.width.is_some() && of_slot.width.is_some(),
    };
    (link != Link::default()).then_some(link)
}

/// Each end of a link counts only the errors in what it receives. So this reads every function from
/// the device up to the slot's port. Wakes nothing.
pub fn read_bus_errors(reader: &mut Reader, device: &Device, hardware: &mut Hardware) {
    let card = slot_facing(reader, &device.folder, device.vendor_id);
    // The port above an integrated device also serves other parts of the processor.
    let slot = parent(card).filter(|_| device.integrated != Some(true));
    let topmost = slot.unwrap_or(card);
    let path = std::iter::successors(Some(device.folder.as_str()), |folder| parent(folder));
    for folder in path.take_while(|folder| folder.starts_with(topmost)) {
        let Some(errors) = errors_at(reader, folder) else {
            continue;
        };
        let sums = hardware.bus_errors.get_or_insert_default();
        add_count(&mut sums.correctable, errors.correctable);
        add_count(&mut sums.nonfatal, errors.nonfatal);
        add_count(&mut sums.fatal, errors.fatal);
        hardware.bus_errors_by_port.push(PortErrors {
            folder: folder.into(),
            errors,
        });
    }
}

fn errors_at(reader: &mut Reader, folder: &str) -> Option<BusErrors> {
    let mut total = |file| reader.value(folder, file, pci::aer_total);
    let errors = BusErrors {
        correctable: total("aer_dev_correctable"),
        nonfatal: total("aer_dev_nonfatal"),
        fatal: total("aer_dev_fatal"),
    };
    errors
        .correctable
        .or(errors.nonfatal)
        .or(errors.fatal)
        .map(|_| errors)
}

/// What shows that the device no longer answers, if anything does.
pub fn silence(reader: &mut Reader, device: &Device) -> Option<&'static str> {
    let status = device.runtime_status(reader);
    // Reading the configuration space would wake it.
    if means_asleep(status.as_deref()) {
        return None;
    }
    // A virtual function's ids are all ones too, so the registers after them are read as well. No
    // more is read, since the serial number lies further on and must stay out of a capture.
    let is_all_ones = |reader: &mut Reader| {
        reader
            .prefix(&device.folder, "config", 8)
            .is_ok_and(|start| start.len() >= 4 && start.iter().all(|&byte| byte == 0xff))
    };
    if reader.in_group(LockGroup::of("config", &device.address), is_all_ones) {
        Some("config reads as all ones")
    } else if device.vendor_id == Some(0xffff) {
        Some("vendor is 0xffff")
    } else {
        (status.as_deref() == Some("error")).then_some("power/runtime_status is error")
    }
}
