//! `report --gpu` and `--pid`.

use crate::units::Pid;

#[derive(Clone, Default)]
pub struct Selection {
    /// Indexes or addresses, as typed.
    pub gpus: Vec<String>,
    /// Each stands for its descendants too.
    pub pids: Vec<Pid>,
}

impl Selection {
    /// `label` is such as `GPU 3`.
    pub fn has_gpu(&self, label: &str, address: Option<&str>) -> bool {
        self.gpus.is_empty()
            || self
                .gpus
                .iter()
                .any(|typed| names_gpu(typed, label, address))
    }
}

/// An address may be typed without its domain, or with the longer one of nvidia-smi.
pub fn names_gpu(typed: &str, label: &str, address: Option<&str>) -> bool {
    let typed = typed.to_ascii_lowercase();
    let is_address = |address: &str| {
        address == typed
            || (typed.matches(':').count() > 0
                && (address.ends_with(&typed) || typed.ends_with(address)))
    };
    label.split(' ').nth(1) == Some(&typed) || address.is_some_and(is_address)
}
