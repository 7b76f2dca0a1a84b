//! Another machine, as `gpuwho hosts` knows it.

use super::Snapshot;
use super::gpu::{DeviceKind, Gpu};

/// What a machine has said about itself.
#[derive(Default)]
pub struct Answer {
    /// As much of the document as the views need.
    pub snapshot: Snapshot,
    /// The whole document, which is known to be JSON.
    pub json: Vec<u8>,
    /// Its release does not say which GPUs are free, and does not read the kernel log.
    pub is_of_older_release: bool,
}

/// One line of `gpuwho hosts`.
#[derive(Default)]
pub struct RemoteHost {
    /// As the user gave it.
    pub name: String,
    /// The latest, which stays when the machine fails.
    pub answer: Option<Answer>,
    /// How many have come.
    pub answers: u64,
    /// Why it does not answer now.
    pub error: Option<String>,
    /// The age of an answer that should have been replaced by now.
    pub stale_seconds: Option<f64>,
}

impl RemoteHost {
    /// `None` unless its answer is of the present.
    pub fn current(&self) -> Option<&Snapshot> {
        let is_current = self.error.is_none() && self.stale_seconds.is_none();
        self.answer
            .as_ref()
            .filter(|_| is_current)
            .map(|answer| &answer.snapshot)
    }

    /// Whether it has neither answered nor failed yet.
    pub fn is_awaited(&self) -> bool {
        self.answer.is_none() && self.error.is_none()
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        let all = self
            .current()
            .into_iter()
            .flat_map(|snapshot| &snapshot.gpus);
        all.filter(|gpu| gpu.kind == DeviceKind::Gpu)
    }

    pub fn free_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus().filter(|gpu| gpu.is_free == Some(true))
    }
}
