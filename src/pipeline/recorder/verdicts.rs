//! The recorder's verdicts: on the jobs that hold GPUs, and on the one that it was asked to record.

use super::feeds::Feeds;
use super::watchdog;
use crate::os::lanes::Lanes;
use crate::pipeline::Pipeline;
use crate::pipeline::watch::{self, JobWatch};
use crate::snapshot::Snapshot;
use crate::snapshot::progress::JobProgress;
use crate::units::Pid;
use std::time::Duration;

/// The looks come between two readings of the GPUs, and must not make the next one seem a pause.
const SHARE_OF_TIMEOUT: u32 = 3;

/// One watch for each `/proc`.
pub struct Verdicts {
    of_root: JobWatch,
    /// For a command that the root does not show. It has none of the root's GPUs.
    of_command: Option<JobWatch>,
    pub lanes_of_command: Lanes,
}

impl Verdicts {
    pub fn new(pipeline: &Pipeline, feeds: &Feeds, kill_stuck: Option<Duration>) -> Verdicts {
        let timeout = pipeline.config.timeout / SHARE_OF_TIMEOUT;
        let watch = |lanes: &Lanes| {
            let mut watch = JobWatch::new(lanes.clone(), timeout);
            watch.window_seconds =
                kill_stuck.map_or(watch.window_seconds, watchdog::window_seconds);
            watch
        };
        let own_lanes = feeds.command.as_ref().map(|feed| {
            pipeline
                .lanes
                .shared_with(feed.tracker.lanes.root().clone(), timeout / 2)
        });
        Verdicts {
            of_root: watch(&pipeline.lanes),
            of_command: own_lanes.as_ref().map(watch),
            lanes_of_command: own_lanes.unwrap_or(pipeline.lanes.clone()),
        }
    }

    /// The longest that [`Verdicts::add_to`] takes.
    pub fn longest(timeout: Duration) -> Duration {
        watch::longest(timeout / SHARE_OF_TIMEOUT) * 2
    }

    /// Call this after a pause in the recording.
    pub fn interrupt(&mut self) {
        std::iter::once(&mut self.of_root)
            .chain(&mut self.of_command)
            .for_each(JobWatch::interrupt);
    }

    /// `asked` is the command, or the processes that the user has named.
    pub fn add_to(&mut self, snapshot: &mut Snapshot, asked: Vec<Pid>) {
        self.of_command.as_mut().unwrap_or(&mut self.of_root).asked = asked;
        self.of_root.update(snapshot);
        snapshot.set_jobs(self.of_root.verdicts().collect());
        if let Some(watch) = &mut self.of_command {
            watch.update(&Snapshot::default());
            // The two watches must not use the same numbers.
            snapshot
                .jobs
                .extend(watch.verdicts().map(|job| JobProgress {
                    number: !job.number,
                    ..job
                }));
        }
    }
}
