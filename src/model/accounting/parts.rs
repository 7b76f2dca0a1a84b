//! What the sources of the accounting fill in.

use crate::snapshot::gpu::{Gpu, GpuIndex};
use crate::snapshot::process::Part;
use crate::units::{Bytes, Pid, sum_known};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartKey {
    pub pid: Pid,
    pub gpu: Option<GpuIndex>,
}

pub type Parts = BTreeMap<PartKey, Part>;

/// Counts memory whose holder is outside our PID namespace.
pub fn add_outside(gpus: &mut [Gpu], index: Option<GpuIndex>, size: Option<Bytes>) {
    if let Some(gpu) = gpus.iter_mut().find(|gpu| Some(gpu.index) == index) {
        gpu.outside = sum_known([gpu.outside, size]);
    }
}
