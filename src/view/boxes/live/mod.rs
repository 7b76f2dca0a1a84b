//! The live view: frames that fit the window and change as little as possible, and its keys.

pub mod controls;
pub mod cursor;
mod details;
mod graphs;
mod heights;
pub mod keys;
mod prompts;
pub mod screen;

use super::Options;
use crate::snapshot::Snapshot;
use screen::LatestEvents;

/// A frame of any height, for a pipe.
pub fn whole(snapshot: &Snapshot, events: &LatestEvents, options: Options) -> String {
    super::render_with(snapshot, options, events.section(options))
}
