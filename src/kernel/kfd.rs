//! A KFD topology node's `properties`: `name decimal` lines.
//! drivers/gpu/drm/amd/amdkfd/kfd_topology.c.

use crate::text::bytes::{field, number};

/// A GPU, or a partition of one, as KFD lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct TopologyNode {
    domain: u32,
    /// The PCI bus in the high byte, then five bits of slot and three of function.
    location: u16,
    pub render_minor: Option<u32>,
    pub hive: Option<u64>,
    pub unique_id: Option<u64>,
}

pub fn property(bytes: &[u8], name: &str) -> Option<u64> {
    number(field(bytes, name, b' ')?)
}

/// `None` for a CPU's node.
pub fn node(bytes: &[u8]) -> Option<TopologyNode> {
    let nonzero = |name| property(bytes, name).filter(|&value| value != 0);
    Some(TopologyNode {
        domain: property(bytes, "domain").unwrap_or(0).try_into().ok()?,
        location: nonzero("location_id")?.try_into().ok()?,
        render_minor: nonzero("drm_render_minor").and_then(|minor| minor.try_into().ok()),
        hive: nonzero("hive_id"),
        unique_id: nonzero("unique_id"),
    })
}

impl TopologyNode {
    /// Where its card may be. On a partitioned card the bits of the function number the partition
    /// instead, so function 0 is the second guess.
    pub fn possible_addresses(&self) -> [String; 2] {
        let domain = self.domain;
        let bus = self.location >> 8;
        let slot = (self.location >> 3) & 0b1_1111;
        let function = self.location & 0b111;
        [function, 0].map(|function| format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: &str =
        "simd_count 80\nlocation_id 2563\ndomain 1\ndrm_render_minor 131\nhive_id 0\n";

    #[test]
    fn a_partition_can_belong_to_function_zero() {
        assert_eq!(
            node(PARTITION.as_bytes()).unwrap().possible_addresses(),
            ["0001:0a:00.3", "0001:0a:00.0"]
        );
        assert_eq!(node(b"cpu_cores_count 8\nlocation_id 0\n"), None);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[PARTITION], |bytes| {
            node(bytes).map(|node| node.possible_addresses())
        });
    }
}
