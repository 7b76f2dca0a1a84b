//! The names that Kubernetes' device plugins and DRA drivers give to a GPU or to a share of one.

/// The DRA driver whose devices [`Id::of_dra_device`] understands.
pub const DRA_DRIVER: &str = "gpu.nvidia.com";

/// What such a name says about the card.
#[derive(Debug, PartialEq)]
pub enum Id {
    /// Of a card's own node in `/dev`.
    Minor(u32),
    /// Such as `card1`.
    DrmNode(String),
    /// The platform device of one of a card's further partitions.
    Partition(String),
    /// A PCI address, or the UUID of a card or of a MIG device.
    Other(String),
}

impl Id {
    pub fn of_plugin(id: &str) -> Id {
        // The shares of one card are `ID::N`, `NODE/PART` or `cardN-N`.
        let before = |text: &'_ str, end: &str| text.find(end).unwrap_or(text.len());
        let id = &id[..before(id, "::").min(before(id, "/"))];
        if let Some(minor) = id.strip_prefix("nvidia").and_then(|rest| rest.parse().ok()) {
            Id::Minor(minor)
        } else if id.starts_with("card") {
            Id::DrmNode(id[..before(id, "-")].into())
        } else if id.starts_with("amdgpu_xcp") {
            Id::Partition(id.into())
        } else {
            Id::Other(id.into())
        }
    }

    /// The name is `gpu-MINOR`, and goes on with `-mig-` for a part of the card.
    pub fn of_dra_device(name: &str) -> Option<Id> {
        let minor = name.strip_prefix("gpu-")?.split('-').next()?;
        minor.parse().ok().map(Id::Minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_names_its_card() {
        assert_eq!(Id::of_plugin("GPU-ab::3"), Id::Other("GPU-ab".into()));
        assert_eq!(Id::of_plugin("nvidia2/vgpu0"), Id::Minor(2));
        assert_eq!(Id::of_plugin("card1-7"), Id::DrmNode("card1".into()));
        assert_eq!(Id::of_dra_device("gpu-4-mig-19-0-1"), Some(Id::Minor(4)));
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&["GPU-ab::3", "card1-7", "gpu-4-mig"], |bytes| {
            let text = String::from_utf8_lossy(bytes);
            (Id::of_plugin(&text), Id::of_dra_device(&text))
        });
    }
}
