//! How CUDA and ROCm number GPUs, which of them a caller's variables leave it, and what a launched
//! command's variables must be.
//!
//! The CUDA programming guide's list of variables; `amd_filter_device.cpp` of ROCr; and
//! `amd_gpu.py` of Ray.

use crate::snapshot::gpu::{DeviceKind, Gpu, GpuIndex, Health, Presence};
use std::collections::BTreeMap;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
const BUS_ORDER: &str = "PCI_BUS_ID";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const OPENCL: &str = "GPU_DEVICE_ORDINAL";

/// The variables that confine a caller.
pub const VARIABLES: [&str; 4] = [CUDA, CUDA_ORDER, ROCR, HIP];

/// Those of [`VARIABLES`] that are set, perhaps to nothing.
pub type Environment = BTreeMap<&'static str, String>;

/// What a runtime counts as one device: a card, one partition of it, or one MIG instance.
#[derive(Clone)]
struct Unit {
    gpu: GpuIndex,
    mig_instance: Option<u32>,
    uuid: Option<String>,
    /// Its place in the runtime's list, when no variable narrows that.
    number: usize,
    /// Why the caller may not use it.
    barred: Option<String>,
}

/// The devices of all vendors that the caller can open.
#[derive(Default)]
pub struct Visibility {
    units: Vec<Unit>,
    /// The cards whose numbers a runtime is sure to share.
    surely_numbered: Vec<GpuIndex>,
    hidden: Vec<GpuIndex>,
}

fn is_of(gpu: &Gpu, variable: &str) -> bool {
    gpu.capabilities.visibility_variables.first() == Some(&variable)
}

/// A runtime leaves out a card that does not answer, and numbers the rest without it.
fn may_drop_out(gpu: &Gpu) -> bool {
    gpu.presence.is_broken() || gpu.hardware.silence.is_some()
}

impl Visibility {
    /// `gpus` are all of the machine's. A device cgroup or a container keeps the caller from the
    /// `unreachable` ones.
    pub fn new(gpus: &[Gpu], unreachable: &[GpuIndex], environment: &Environment) -> Visibility {
        let mut visibility = Visibility::default();
        let mut cards = Vec::new();
        for gpu in gpus.iter().filter(|gpu| gpu.kind == DeviceKind::Gpu) {
            if gpu.presence == Presence::Hidden || unreachable.contains(&gpu.index) {
                visibility.hidden.push(gpu.index);
            } else {
                cards.push(gpu);
            }
        }
        let of =
            |variable| Vec::from_iter(cards.iter().copied().filter(|gpu| is_of(gpu, variable)));
        visibility.add_cuda(&of(CUDA), environment);
        visibility.add_rocm(&of(ROCR), environment);
        visibility
    }

    fn add_cuda(&mut self, cards: &[&Gpu], environment: &Environment) {
        let mut units = Vec::new();
        for (number, gpu) in cards.iter().enumerate() {
            let unit = |mig_instance, uuid: Option<&String>| Unit {
                gpu: gpu.index,
                mig_instance,
                uuid: uuid.cloned(),
                number,
                barred: None,
            };
            units.push(unit(None, gpu.uuid.as_ref()));
            for instance in &gpu.mig_instances {
                units.extend(
                    instance
                        .uuids
                        .iter()
                        .map(|uuid| unit(Some(instance.id), Some(uuid))),
                );
            }
        }
        if let Some(list) = environment.get(CUDA) {
            // By default the fastest card comes first, and only equal cards keep the bus's order.
            let is_in_bus_order = environment
                .get(CUDA_ORDER)
                .is_some_and(|order| order == BUS_ORDER)
                || cards.iter().all(|gpu| gpu.name == cards[0].name);
            let chosen = chosen_by(list, &units, cards);
            let has_numbers = list
                .split(',')
                .any(|item| item.trim().parse::<usize>().is_ok());
            let has_every_card = chosen.len() >= units.len();
            if has_numbers && !is_in_bus_order && !has_every_card {
                let reason = format!("{CUDA} may not mean it, unless {CUDA_ORDER} is {BUS_ORDER}");
                units
                    .iter_mut()
                    .for_each(|unit| unit.barred = Some(reason.clone()));
            } else {
                bar_all_but(&mut units, &chosen, CUDA);
            }
        }
        let is_plain = |gpu: &&Gpu| {
            !may_drop_out(gpu) && gpu.health != Health::Failed && gpu.sensors.mig != Some(true)
        };
        if cards.iter().all(is_plain) {
            self.surely_numbered
                .extend(cards.iter().map(|gpu| gpu.index));
        }
        self.units.append(&mut units);
    }

    fn add_rocm(&mut self, cards: &[&Gpu], environment: &Environment) {
        let has_topology = cards.iter().any(|gpu| !gpu.partitions.is_empty());
        let mut by_node = BTreeMap::new();
        for gpu in cards {
            if !has_topology {
                by_node.insert(gpu.index.0 as u32, (gpu.index, &gpu.uuid));
            }
            for partition in &gpu.partitions {
                let is_whole = gpu.partitions.len() == 1 && partition.uuid.is_none();
                by_node.insert(
                    partition.node,
                    (
                        gpu.index,
                        if is_whole { &gpu.uuid } else { &partition.uuid },
                    ),
                );
            }
        }
        let mut units = Vec::from_iter(by_node.into_values().enumerate().map(
            |(number, (gpu, uuid))| Unit {
                gpu,
                mig_instance: None,
                uuid: uuid.clone(),
                number,
                barred: None,
            },
        ));
        let mut left = Vec::from_iter(0..units.len());
        if let Some(list) = environment.get(ROCR) {
            left = chosen_by(list, &units, cards);
            bar_all_but(&mut units, &left, ROCR);
        }
        // HIP chooses again among those, and takes CUDA's variable if its own is not set. Slurm
        // gives them all the same numbers, and means the same cards by them.
        let second = [HIP, CUDA]
            .into_iter()
            .find_map(|name| Some((name, environment.get(name)?)));
        if let Some((name, list)) = second.filter(|&(_, list)| Some(list) != environment.get(ROCR))
        {
            let renumbered = left.iter().enumerate().map(|(number, &position)| Unit {
                number,
                ..units[position].clone()
            });
            let chosen = chosen_by(list, &Vec::from_iter(renumbered), cards);
            bar_all_but(
                &mut units,
                &Vec::from_iter(chosen.iter().map(|&at| left[at])),
                name,
            );
        }
        if has_topology && !cards.iter().any(|gpu| may_drop_out(gpu)) {
            self.surely_numbered
                .extend(cards.iter().map(|gpu| gpu.index));
        }
        self.units.append(&mut units);
    }

    /// The units that `gpu` stands for. It has one MIG instance if it stands for that alone.
    fn units_of<'a>(&'a self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Unit> + Clone {
        let instance = gpu.mig_instances.first().map(|instance| instance.id);
        self.units
            .iter()
            .filter(move |unit| unit.gpu == gpu.index && unit.mig_instance == instance)
    }

    /// Why the caller may not use `gpu`, if it may not.
    pub fn obstacle(&self, gpu: &Gpu) -> Option<String> {
        if self.hidden.contains(&gpu.index) {
            return Some("it is hidden from this job or container".into());
        }
        let mut units = self.units_of(gpu);
        let reason = units.clone().next()?.barred.clone();
        reason.filter(|_| units.all(|unit| unit.barred.is_some()))
    }

    /// Whether the caller's variables leave it some partitions or instances of the card, and not
    /// all.
    pub fn is_confined_to_part_of(&self, gpu: &Gpu) -> bool {
        self.units
            .iter()
            .any(|unit| unit.gpu == gpu.index && unit.barred.is_some())
    }

    /// What makes a command use `gpus`, which are of one vendor: `NAME=VALUE`, or the name of a
    /// variable to remove. `None` if no variable can name one of them.
    pub fn variables(&self, gpus: &[&Gpu]) -> Option<Vec<String>> {
        let mut units = Vec::new();
        for gpu in gpus {
            let count = units.len();
            units.extend(self.units_of(gpu).filter(|unit| unit.barred.is_none()));
            if units.len() == count {
                return None;
            }
        }
        let number = |unit: &&Unit| {
            let is_sure = self.surely_numbered.contains(&unit.gpu) && unit.mig_instance.is_none();
            is_sure.then(|| unit.number.to_string())
        };
        // The partitions of an MI300 may share a UUID, and ROCm then takes it for none of them.
        let uuid = |unit: &&Unit| {
            let namesakes = self.units.iter().filter(|other| other.uuid == unit.uuid);
            unit.uuid.clone().filter(|_| namesakes.count() == 1)
        };
        let list = |name: &dyn Fn(&&Unit) -> Option<String>| {
            Some(
                units
                    .iter()
                    .map(name)
                    .collect::<Option<Vec<_>>>()?
                    .join(","),
            )
        };
        if is_of(gpus[0], CUDA) {
            // Many programs call `int()` on each entry, so numbers come first.
            return Some(match list(&number) {
                Some(numbers) => vec![
                    format!("{CUDA}={numbers}"),
                    format!("{CUDA_ORDER}={BUS_ORDER}"),
                ],
                None => vec![format!("{CUDA}={}", list(&uuid)?)],
            });
        }
        // Ray refuses ROCr's variable without HIP's, which counts among what ROCr's has left.
        let all_of_those = Vec::from_iter((0..units.len()).map(|number| number.to_string()));
        Some(vec![
            format!("{ROCR}={}", list(&uuid).or_else(|| list(&number))?),
            format!("{HIP}={}", all_of_those.join(",")),
            CUDA.into(),
            OPENCL.into(),
        ])
    }
}

/// The positions in `units` that a variable's list names, in its order. A runtime stops at the
/// first entry that names nothing.
fn chosen_by(list: &str, units: &[Unit], cards: &[&Gpu]) -> Vec<usize> {
    let items = Vec::from_iter(list.split(',').map(str::trim));
    let has_number = |number: usize| items.iter().any(|item| item.parse() == Ok(number));
    let dropouts = cards
        .iter()
        .filter(|gpu| may_drop_out(gpu))
        .map(|gpu| gpu.index);
    let dropouts = Vec::from_iter(dropouts);
    let mut chosen = Vec::new();
    for item in &items {
        let start = item.to_ascii_lowercase();
        let has_uuid = |unit: &&Unit| {
            start.len() > "gpu-".len()
                && unit
                    .uuid
                    .as_ref()
                    .is_some_and(|uuid| uuid.to_ascii_lowercase().starts_with(&start))
        };
        let by_number = || units.iter().find(|unit| item.parse() == Ok(unit.number));
        let Some(named) = units.iter().find(has_uuid).or_else(by_number) else {
            break;
        };
        // The card's number is lower if those before it have dropped out. It must be named either
        // way.
        let shift = dropouts.iter().filter(|&&gpu| gpu < named.gpu).count();
        if item.parse::<usize>().is_ok() && !has_number(named.number.saturating_sub(shift)) {
            continue;
        }
        // A card brings its MIG instances along, and an instance only itself.
        let is_named = |unit: &Unit| match named.mig_instance {
            Some(_) => unit.uuid == named.uuid,
            None => unit.number == named.number,
        };
        for position in (0..units.len()).filter(|&position| is_named(&units[position])) {
            if !chosen.contains(&position) {
                chosen.push(position);
            }
        }
    }
    chosen
}

fn bar_all_but(units: &mut [Unit], chosen: &[usize], variable: &str) {
    for (position, unit) in units.iter_mut().enumerate() {
        if !chosen.contains(&position) {
            unit.barred
                .get_or_insert(format!("{variable} leaves it out"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_list_chooses_only_units_that_exist() {
        let unit = |number| Unit {
            gpu: GpuIndex(number),
            mig_instance: None,
            uuid: Some(format!("GPU-{number}abc")),
            number,
            barred: None,
        };
        let units = [0, 1, 2].map(unit);
        assert_eq!(chosen_by(" 2, gpu-0A,-1,1", &units, &[]), [2, 0]);
        crate::fuzz::check_text(&["0,1", "GPU-1a,2", "MIG-x"], |list| {
            assert!(
                chosen_by(list, &units, &[])
                    .iter()
                    .all(|&position| position < 3)
            );
        });
    }
}
