//! The reads beyond a snapshot: the bus, the device nodes and the kernel log.

use super::plan::{Plan, time_for_a_check};
use super::{Collected, Pipeline};
use crate::collect::access::{self, Access};
use crate::collect::bus;
use crate::model::{diagnosis, findings, health};
use crate::os::reader::{Reader, ran_out_of_descriptors};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{self, Code};
use std::time::Instant;

impl Pipeline {
    pub(super) fn run_checks(&self, plan: &Plan, reading: &mut Collected) {
        if let Some(checks) = &plan.checks {
            self.check_bus(reading, checks.expected_gpus);
        }
        let access = plan
            .diagnosis()
            .is_some()
            .then(|| self.read_access(reading));
        let snapshot = &mut reading.snapshot;
        self.check_log(snapshot, plan);
        if let Some(access) = access {
            diagnosis::conclude(snapshot, &access, plan.log.origin());
        }
        findings::recovery::advise(snapshot);
        finding::sort(&mut snapshot.findings);
        health::assess(snapshot);
    }

    /// Runs `reads` on a lane. If they hang or do not end, `snapshot` says so.
    pub(super) fn read_more<T: Send + 'static>(
        &self,
        snapshot: &mut Snapshot,
        reads: impl Fn(&mut Reader) -> T + Send + Sync + 'static,
    ) -> Option<T> {
        let deadline = Instant::now() + time_for_a_check(self.config.timeout);
        let known = Vec::from_iter(self.lanes.stuck_reads().into_iter().map(|read| read.path));
        let mut problems = Vec::new();
        let result = self.lanes.run(deadline, &mut problems, reads);
        self.add_new_hangs(snapshot, &known);
        let shortfall = match result {
            _ if ran_out_of_descriptors(&problems) => findings::sources::out_of_descriptors(),
            None => findings::sources::incomplete("the examination"),
            Some(value) => return Some(value),
        };
        if snapshot
            .findings
            .iter()
            .all(|finding| finding.cause != shortfall.cause)
        {
            snapshot.findings.push(shortfall);
        }
        None
    }

    fn add_new_hangs(&self, snapshot: &mut Snapshot, known: &[String]) {
        for read in self.lanes.stuck_reads() {
            // The collection has judged what hung before the checks began.
            if known.contains(&read.path) {
                continue;
            }
            let path = self.lanes.root().display(&read.path);
            let mut hangs = snapshot
                .findings
                .iter()
                .filter(|finding| finding.code == Code::ReadHung);
            if !hangs.any(|finding| finding.path.as_ref() == Some(&path)) {
                snapshot
                    .findings
                    .push(findings::sources::hung(&path, read.since.elapsed()));
            }
        }
    }

    pub(super) fn check_bus(&self, reading: &mut Collected, expected_gpus: Option<usize>) {
        let snapshot = &mut reading.snapshot;
        let Some(bus) = self.read_more(snapshot, bus::read) else {
            return;
        };
        if reading.sample.has_device_list {
            findings::bus::judge(&bus, snapshot, expected_gpus);
            snapshot.checked.working_cards =
                Some(findings::bus::working_cards(&bus, snapshot).len());
        } else {
            // Every card would seem to lack a driver.
            snapshot
                .findings
                .extend(bus.slots.iter().filter_map(findings::bus::off_bus));
        }
    }

    pub(super) fn read_access(&self, reading: &mut Collected) -> Access {
        let devices = Vec::from_iter(
            reading
                .sample
                .devices
                .iter()
                .map(|sample| sample.device.clone()),
        );
        let identities = reading
            .snapshot
            .holders
            .iter()
            .map(|holder| &holder.identity);
        let uninterruptible = Vec::from_iter(
            identities
                .filter(|identity| identity.state == Some('D'))
                .map(|identity| identity.pid),
        );
        let read = move |reader: &mut Reader| access::read(reader, &devices, &uninterruptible);
        let mut access = self
            .read_more(&mut reading.snapshot, read)
            .unwrap_or_default();
        if let Some(note) = self.collector.note() {
            let forbidden = note.refusals().forbidden_nodes;
            for node in &mut access.nodes {
                node.is_forbidden = forbidden.contains(&node.path);
            }
        }
        access
    }
}
