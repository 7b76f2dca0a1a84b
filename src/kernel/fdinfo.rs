//! `/proc/PID/fdinfo/N` of a DRM or accel descriptor.
//! Documentation/gpu/drm-usage-stats.rst, plus amdgpu's own keys and the format that it used from
//! Linux 5.14 to 5.18.

use super::pci;
use crate::snapshot::client::{Engine, Region};
use crate::text::bytes::{lines, number, split, words};
use crate::text::clean_name;
use crate::units::Bytes;

/// Several times what any driver has; the limit keeps a made-up file from costing quadratic time.
const MAX_NAMES: usize = 64;
const LONGEST_NAME: usize = 63;

/// The names of units, each with the factor that converts it to the smallest.
type Units = [(&'static str, u64)];

const TIME_UNITS: &Units = &[("ns", 1)];
const FREQUENCY_UNITS: &Units = &[("hz", 1), ("khz", 1000), ("mhz", 1_000_000)];
const SIZE_UNITS: &Units = &[
    ("kib", 1 << 10),
    ("kb", 1 << 10),
    ("mib", 1 << 20),
    ("mb", 1 << 20),
    ("gib", 1 << 30),
    ("b", 1),
];

/// The memory and engine counters of one client.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fdinfo {
    pub address: Option<String>,
    pub client_id: Option<u64>,
    pub client_name: Option<String>,
    pub pasid: Option<u32>,
    pub requested_vram: Option<Bytes>,
    pub evicted_vram: Option<Bytes>,
    /// amdxdna's own count; its `memory` region counts heap buffers twice.
    pub npu_allocated: Option<Bytes>,
    pub regions: Vec<Region>,
    pub engines: Vec<Engine>,
    /// Some known key had a value that makes no sense.
    pub garbled: bool,
}

/// Where a region of memory lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RegionKind {
    Vram,
    System,
    /// On-chip scratch space and register windows.
    Special,
}

impl RegionKind {
    pub fn of(region: &Region) -> RegionKind {
        let plain_name = region
            .name
            .trim_start_matches("stolen-")
            .trim_end_matches(|c: char| c.is_ascii_digit());
        match plain_name {
            "vram" | "local" => RegionKind::Vram,
            "gds" | "gws" | "oa" | "doorbell" | "mmioremap" => RegionKind::Special,
            _ => RegionKind::System,
        }
    }
}

impl Fdinfo {
    pub fn has_statistics(&self) -> bool {
        self.client_id.is_some() || !self.regions.is_empty() || !self.engines.is_empty()
    }

    fn region(&mut self, name: &[u8]) -> Option<&mut Region> {
        find_or_add(&mut self.regions, name, |region| &mut region.name)
    }

    fn engine(&mut self, name: &[u8]) -> Option<&mut Engine> {
        find_or_add(&mut self.engines, name, |engine| &mut engine.name)
    }

    /// `None` if the key is known and its value is not understood.
    fn read_field(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        let after = |prefix: &str| key.strip_prefix(prefix.as_bytes());
        // Longer prefixes come first: `drm-total-cycles-rcs` is no memory region.
        if let Some(name) = after("drm-engine-capacity-") {
            self.engine(name)?.capacity = Some(number(value).filter(|&count| count > 0)?);
        } else if let Some(name) = after("drm-engine-") {
            self.engine(name)?.busy_ns = Some(scaled(value, TIME_UNITS)?);
        } else if let Some(name) = after("drm-total-cycles-") {
            self.engine(name)?.total_cycles = Some(number(value)?);
        } else if let Some(name) = after("drm-cycles-") {
            self.engine(name)?.busy_cycles = Some(number(value)?);
        } else if let Some(name) = after("drm-maxfreq-") {
            self.engine(name)?.max_hz = Some(scaled(value, FREQUENCY_UNITS)?);
        } else if let Some(name) = after("drm-total-") {
            self.region(name)?.total = Some(size(value)?);
        } else if let Some(name) = after("drm-shared-") {
            self.region(name)?.shared = Some(size(value)?);
        } else if let Some(name) = after("drm-resident-") {
            self.region(name)?.resident = Some(size(value)?);
        } else if let Some(name) = after("drm-memory-").or(key.strip_suffix(b" mem")) {
            self.region(name)?.resident.get_or_insert(size(value)?);
        } else if is_npu_allocation(key) {
            let size = size(value)?;
            *self.npu_allocated.get_or_insert_default() += size;
        } else if let Some(percent) = value.strip_suffix(b"%")
            && self.pasid.is_some()
        {
            self.engine(key)?.printed_percent = Some(old_amdgpu_percent(percent)?);
        } else {
            self.read_client_field(key, value)?;
        }
        Some(())
    }

    /// Like [`Fdinfo::read_field`], for the keys that name neither an engine nor a region.
    fn read_client_field(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        match key {
            b"drm-pdev" | b"pdev" => self.address = Some(pci::address(value)?),
            b"drm-client-id" => {
                // Around Linux 6.5 amdgpu prints a second, different id after the DRM core's.
                let id = number(value)?;
                self.client_id.get_or_insert(id);
            }
            b"drm-client-name" => self.client_name = Some(clean_name(value)),
            b"pasid" => self.pasid = Some(number(value)?),
            b"amd-requested-vram" => self.requested_vram = Some(size(value)?),
            b"amd-evicted-vram" => self.evicted_vram = Some(size(value)?),
            _ => {}
        }
        Some(())
    }
}

pub fn parse(bytes: &[u8]) -> Fdinfo {
    let mut info = Fdinfo::default();
    let mut is_npu_sum_partial = false;
    for line in lines(bytes) {
        let Some((key, value)) = split(line, b':') else {
            info.garbled = true;
            continue;
        };
        if info.read_field(key, value).is_none() {
            info.garbled = true;
            is_npu_sum_partial |= is_npu_allocation(key);
        }
    }
    if is_npu_sum_partial {
        info.npu_allocated = None;
    }
    // The lists grew by doubling, and the spare room adds up where there are 100,000 clients.
    info.regions.shrink_to_fit();
    info.engines.shrink_to_fit();
    info
}

fn is_npu_allocation(key: &[u8]) -> bool {
    key.ends_with(b"-internal-alloc") || key.ends_with(b"-external-alloc")
}

/// `None` if the name is new and cannot be added, because it is odd or the list is full.
fn find_or_add<'a, T: Default>(
    list: &'a mut Vec<T>,
    name: &[u8],
    name_of: fn(&mut T) -> &mut String,
) -> Option<&'a mut T> {
    let known = list
        .iter_mut()
        .position(|item| name_of(item).as_bytes() == name);
    if let Some(position) = known {
        return list.get_mut(position);
    }
    let is_plausible = name.len() <= LONGEST_NAME && name.iter().all(u8::is_ascii_graphic);
    if !is_plausible || list.len() >= MAX_NAMES {
        return None;
    }
    let mut item = T::default();
    *name_of(&mut item) = clean_name(name);
    list.push(item);
    list.last_mut()
}

/// In amdgpu's old format the hundredths are not padded: `12.5` stands for 12.05.
fn old_amdgpu_percent(digits: &[u8]) -> Option<f64> {
    let (whole, hundredths) = split(digits, b'.')?;
    let whole: u16 = number(whole)?;
    let hundredths: u8 = number(hundredths)?;
    Some(f64::from(whole) + f64::from(hundredths) / 100.0)
}

/// A count, converted to the smallest unit if another follows it.
fn scaled(value: &[u8], units: &Units) -> Option<u64> {
    let mut words = words(value);
    let count: u64 = number(words.next()?)?;
    let Some(unit) = words.next() else {
        return Some(count);
    };
    let &(_, factor) = units
        .iter()
        .find(|(name, _)| unit.eq_ignore_ascii_case(name.as_bytes()))?;
    count.checked_mul(factor)
}

/// A size as the kernel prints them, where `kB` too means 1024 bytes.
pub(super) fn size(value: &[u8]) -> Option<Bytes> {
    scaled(value, SIZE_UNITS).map(Bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const XE: &str = "drm-driver:\txe\ndrm-client-id:\t3\ndrm-pdev:\t0000:0A:00.0\n\
        drm-total-vram0:\t8 MiB\ndrm-resident-vram0:\t512 KiB\n\
        drm-cycles-vcs:\t5\ndrm-total-cycles-vcs:\t90\ndrm-engine-capacity-vcs:\t2\n";
    const OLD: &str = "pdev:\t0000:04:00.0\npasid:\t32774\nvram mem:\t100 kB\ngfx0:\t12.5%\n";

    #[test]
    fn cycles_and_capacity_are_not_regions_or_engines() {
        let info = parse(XE.as_bytes());
        assert_eq!(
            (info.regions.len(), info.engines.len(), info.garbled),
            (1, 1, false)
        );
        assert_eq!(
            (RegionKind::of(&info.regions[0]), info.regions[0].resident),
            (RegionKind::Vram, Some(Bytes(512 << 10)))
        );
        assert_eq!(
            (info.engines[0].total_cycles, info.engines[0].capacity),
            (Some(90), Some(2))
        );
        assert_eq!(info.address.as_deref(), Some("0000:0a:00.0"));
    }

    #[test]
    fn the_first_of_two_client_ids_counts() {
        assert_eq!(
            parse(b"drm-client-id:\t7\ndrm-client-id:\t1234\n").client_id,
            Some(7)
        );
    }

    #[test]
    fn old_format_has_unpadded_hundredths() {
        let info = parse(OLD.as_bytes());
        assert_eq!(
            (info.regions[0].resident, info.engines[0].printed_percent),
            (Some(Bytes(102400)), Some(12.05))
        );
    }

    #[test]
    fn a_bad_value_is_unknown_rather_than_zero() {
        for value in [
            "12 parsecs",
            "-1",
            "18446744073709551615 KiB",
            &"9".repeat(400),
        ] {
            let info = parse(format!("drm-memory-vram:\t{value}\n").as_bytes());
            assert!(
                info.garbled && info.regions[0].resident.is_none(),
                "{value}"
            );
        }
    }

    #[test]
    fn one_bad_npu_allocation_makes_their_sum_unknown() {
        let sum = |internal: &str, external: &str| {
            let text = format!("x-internal-alloc:\t{internal}\nx-external-alloc:\t{external}\n");
            parse(text.as_bytes()).npu_allocated
        };
        assert_eq!(sum("1 KiB", "2 KiB"), Some(Bytes(3072)));
        assert_eq!(sum("lots", "lots"), None);
        assert_eq!(sum("lots", "2 KiB"), None);
        assert_eq!(sum("1 KiB", "lots"), None);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[XE, OLD], parse);
    }
}
