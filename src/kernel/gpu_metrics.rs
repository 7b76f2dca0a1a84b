//! amdgpu's binary `gpu_metrics`. Only throttling and the state of the XGMI links are used: the
//! units of the rest vary by firmware.
//! drivers/gpu/drm/amd/include/kgd_pp_interface.h and pm/swsmu/inc/amdgpu_smu.h.

use crate::snapshot::sensors::{Throttle, XgmiLinks};

const HOTSPOT: u64 = 1 << 36;
/// The groups of bits in `indep_throttle_status`.
const REASONS: [(u64, Throttle); 4] = [
    (0xff, Throttle::Power),
    (0xff << 16, Throttle::Current),
    (0xffff << 32, Throttle::Thermal),
    (0x3 << 56, Throttle::Other),
];

/// The header holds the size in two bytes, and then the two parts of the version.
const FORMAT_REVISION_AT: usize = 2;
const CONTENT_REVISION_AT: usize = 3;

/// Where format 3.0 has its counters, which take four bytes each.
const COUNTERS_AT: usize = 228;
const COUNTERS_END: usize = COUNTERS_AT + size_of::<u32>() * COUNTED_REASONS.len();

/// What format 3.0 counts, in file order.
pub const COUNTED_REASONS: [Throttle; 7] = {
    use Throttle::{Power, Thermal};
    [Thermal, Power, Power, Power, Thermal, Thermal, Thermal]
};

/// MI300 has five residency counters: PROCHOT, power, and the heat of the socket, of the voltage
/// regulators and of the HBM. These are their places among the [`COUNTED_REASONS`].
const RESIDENCY_PLACES: [usize; 5] = [0, 1, 4, 5, 6];
/// Version 1.9 numbers its fields, as in `enum amdgpu_metrics_attr_id`.
const FIRST_RESIDENCY_ID: usize = 10;
const XGMI_STATUS_ID: usize = 31;
/// Where versions 1.7 and 1.8 have two bytes for each of eight links.
const XGMI_STATUS_AT: std::ops::Range<usize> = 264..280;

/// What the table says about throttling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Throttling {
    Unknown,
    /// Bits that mean the same on every chip.
    Reasons(u64),
    /// There are only bits whose meaning differs from chip to chip, so the reason is unknown.
    Unexplained {
        active: bool,
    },
    /// Cumulative; growth between two readings is throttling.
    Counters([u32; COUNTED_REASONS.len()]),
}

/// What the hotspot's own temperature sensor says.
#[derive(Clone, Copy, PartialEq)]
pub enum Hotspot {
    Hot,
    CoolOrUnknown,
}

impl Throttling {
    /// RDNA 3 and 4 set the hotspot bit even when cold, so it counts only if the sensor agrees.
    pub fn reasons(self, hotspot: Hotspot) -> Option<Vec<Throttle>> {
        match self {
            Throttling::Reasons(mut bits) => {
                if hotspot != Hotspot::Hot {
                    bits &= !HOTSPOT;
                }
                Some(Throttle::from_bits(bits, &REASONS))
            }
            Throttling::Unexplained { active: true } => Some(vec![Throttle::Other]),
            Throttling::Unexplained { active: false } => Some(Vec::new()),
            Throttling::Unknown | Throttling::Counters(_) => None,
        }
    }
}

/// Where one version of the file has its throttle status, in bytes from the start.
struct ThrottleLayout {
    /// `throttle_status`, whose bits differ from chip to chip.
    chip_bits_at: usize,
    /// `indep_throttle_status`, whose bits mean the same on every chip.
    common_bits_at: Option<usize>,
}

impl ThrottleLayout {
    fn of_version(format_revision: u8, content_revision: u8) -> Option<ThrottleLayout> {
        let layout = |chip_bits_at, common_bits_at| {
            Some(ThrottleLayout {
                chip_bits_at,
                common_bits_at,
            })
        };
        match (format_revision, content_revision) {
            (1, 1 | 2) => layout(68, None),
            (1, 3) => layout(68, Some(112)),
            (1, 4) => layout(40, None),
            (1, 5) => layout(104, None),
            (2, 1) => layout(108, None),
            (2, 2..=4) => layout(108, Some(120)),
            _ => None,
        }
    }
}

pub fn parse(bytes: &[u8]) -> Throttling {
    known_throttling(bytes).unwrap_or(Throttling::Unknown)
}

fn known_throttling(bytes: &[u8]) -> Option<Throttling> {
    let format_revision = *bytes.get(FORMAT_REVISION_AT)?;
    let content_revision = *bytes.get(CONTENT_REVISION_AT)?;
    if format_revision == 3 && content_revision == 0 && bytes.len() >= COUNTERS_END {
        let counter = |index| read_u32(bytes, COUNTERS_AT + size_of::<u32>() * index).unwrap_or(0);
        return Some(Throttling::Counters(std::array::from_fn(counter)));
    }
    if format_revision == 1 && content_revision >= 6 {
        return residencies(bytes, content_revision);
    }
    let layout = ThrottleLayout::of_version(format_revision, content_revision)?;
    if let Some(offset) = layout.common_bits_at
        && let Some(bits) = read_u64(bytes, offset)
    {
        return Some(Throttling::Reasons(bits));
    }
    let chip_bits = read_u32(bytes, layout.chip_bits_at)?;
    // On MI300 the driver writes 0 whatever the card does.
    if format_revision == 1 && content_revision >= 4 && chip_bits == 0 {
        return None;
    }
    Some(Throttling::Unexplained {
        active: chip_bits != 0,
    })
}

/// `None` unless the firmware provides at least one.
fn residencies(bytes: &[u8], content_revision: u8) -> Option<Throttling> {
    let mut counters = None;
    for (index, place) in RESIDENCY_PLACES.into_iter().enumerate() {
        let offset = size_of::<u32>() * index;
        let count = match content_revision {
            6 => read_u32(bytes, 36 + offset),
            7 | 8 => read_u32(bytes, 44 + offset),
            9 => attribute(bytes, FIRST_RESIDENCY_ID + index).and_then(counter_in),
            _ => None,
        };
        if let Some(count) = count {
            counters.get_or_insert([0; COUNTED_REASONS.len()])[place] = count;
        }
    }
    counters.map(Throttling::Counters)
}

/// Only its growth matters, so the low half of a wide counter will do.
fn counter_in(value: &[u8]) -> Option<u32> {
    if value.len() == size_of::<u64>() {
        read_u64(value, 0).map(|count| count as u32)
    } else {
        read_u32(value, 0)
    }
}

/// The bytes of one field of version 1.9. After the header and a count, the fields follow each
/// other without padding. Each starts with eight bytes that give its id, type and length.
fn attribute(bytes: &[u8], wanted_id: usize) -> Option<&[u8]> {
    let count = read_u32(bytes, 4)?;
    let mut rest = bytes.get(8..)?;
    for _ in 0..count {
        let encoding = read_u64(rest, 0)? as usize;
        let instances = encoding & 0x3ff;
        let id = (encoding >> 10) & 0x3ff;
        // The types are an unsigned and a signed integer of each of these sizes.
        let size = [1, 2, 4, 8].get(((encoding >> 20) & 0xf) / 2)?;
        let (value, after) = rest[size_of::<u64>()..].split_at_checked(size * instances)?;
        if id == wanted_id {
            return Some(value);
        }
        rest = after;
    }
    None
}

/// `None` unless some link is up, since in a virtual machine all of them read as down.
pub fn xgmi_links(bytes: &[u8]) -> Option<XgmiLinks> {
    let states = match bytes.get(FORMAT_REVISION_AT..=CONTENT_REVISION_AT)? {
        [1, 7 | 8] => bytes.get(XGMI_STATUS_AT)?,
        [1, 9] => attribute(bytes, XGMI_STATUS_ID)?,
        _ => return None,
    };
    // Any other state means that the port is not wired, or that the driver cannot tell.
    let count = |state: u16| {
        let links = states.chunks_exact(size_of::<u16>());
        links.filter(|link| *link == state.to_ne_bytes()).count() as u32
    };
    let links = XgmiLinks {
        active: count(1),
        inactive: count(0),
    };
    (links.active > 0).then_some(links)
}

/// `None` also for all ones, which stands for "not provided".
fn read_u32(bytes: &[u8], offset: usize) -> Option<u32> {
    let value = u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?);
    (value != u32::MAX).then_some(value)
}

/// Like [`read_u32`].
fn read_u64(bytes: &[u8], offset: usize) -> Option<u64> {
    let value = u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?);
    (value != u64::MAX).then_some(value)
}

/// Formats 2 and 3 exist on APUs only.
pub fn is_from_apu(bytes: &[u8]) -> bool {
    matches!(bytes.get(FORMAT_REVISION_AT), Some(2 | 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_1_3(bits: u64) -> Vec<u8> {
        [&[120, 0, 1, 3][..], &[0xff; 108], &bits.to_ne_bytes()].concat()
    }

    #[test]
    fn the_hotspot_bit_needs_a_hot_sensor() {
        let throttling = parse(&version_1_3(HOTSPOT | 1));
        assert_eq!(
            throttling.reasons(Hotspot::CoolOrUnknown).unwrap(),
            [Throttle::Power]
        );
        assert_eq!(
            throttling.reasons(Hotspot::Hot).unwrap(),
            [Throttle::Power, Throttle::Thermal]
        );
    }

    #[test]
    fn all_ones_short_files_and_new_versions_are_unknown() {
        for bytes in [
            version_1_3(u64::MAX),
            version_1_3(1)[..60].to_vec(),
            [120, 0, 1, 10].repeat(40),
            [&[0, 1, 1, 6][..], &[0xff; 252]].concat(),
        ] {
            assert_eq!(parse(&bytes), Throttling::Unknown);
        }
    }

    #[test]
    fn survives_mutation() {
        let power_residency: u64 = 4 << 20 | 11 << 10 | 1;
        let version_1_9 = [
            &[20, 0, 1, 9][..],
            &1_u32.to_ne_bytes(),
            &power_residency.to_ne_bytes(),
            &5_u32.to_ne_bytes(),
        ]
        .concat();
        assert_eq!(
            parse(&version_1_9),
            Throttling::Counters([0, 5, 0, 0, 0, 0, 0])
        );
        let valid = [
            version_1_3(7),
            [8, 1, 3, 0].repeat(66),
            [1, 0, 1, 7].repeat(72),
            version_1_9,
        ];
        crate::fuzz::check(&valid, |bytes| {
            (parse(bytes).reasons(Hotspot::Hot), xgmi_links(bytes))
        });
    }
}
