//! Which series each reading becomes.

pub mod gpus;
pub mod host;
pub mod processes;
pub mod verdicts;

/// The machine's size, which is the ceiling of what one process can use.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub cores: Option<usize>,
    pub memory: Option<crate::units::Bytes>,
}
