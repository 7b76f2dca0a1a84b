//! Schedules the reads of one collection, and remembers what the next may skip.

mod holders;

use super::allocations::{Allocations, Schedulers};
use super::capture::note::Note;
use super::departed::Departures;
use super::device::Reading;
use super::drivers::interface::{Round, VendorSource};
use super::drivers::{self, VENDORS};
use super::holds::{self, FoundHold};
use super::inventory::Inventory;
use super::names::Names;
use super::pacing::Pacing;
use super::process_table::{ProcessTable, Visit};
use super::request::{CollectRequest, Config, Deadlines, ProcessScan, Search};
use super::sample::{DeviceSample, Holders, HungRead, ProcessSample, Sample};
use crate::os::clock;
use crate::os::lanes::{Lanes, Task};
use crate::os::reader::{Reader, ran_out_of_descriptors};
use crate::units::Pid;
use crate::wire::json_writer::Writer;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

/// Makes one [`Sample`] after another.
pub struct Collector {
    config: Config,
    lanes: Lanes,
    known: Known,
    sources: Vec<Box<dyn VendorSource>>,
    pacing: Pacing,
    names: Arc<Names>,
    /// As last read, for a collection that reads only what is known.
    processes: BTreeMap<Pid, ProcessSample>,
    /// The processes that drivers named at the last full search, which include any that `/proc`
    /// hides.
    pids_from_drivers: BTreeSet<Pid>,
    departures: Departures,
    allocations: Allocations,
}

/// What the last collection knew to exist.
#[derive(Clone, Default)]
struct Known {
    inventory: Inventory,
    table: Arc<ProcessTable>,
    holders: Arc<Holders>,
    schedulers: Schedulers,
    holds: Vec<FoundHold>,
}

/// A collection whose slow reads are still under way.
pub struct Pending {
    pub sample: Sample,
    /// The processes that the request's filter picked.
    pub picked: Vec<Pid>,
    pub deadlines: Deadlines,
    request: CollectRequest,
    /// `None` if the search for devices did not end.
    devices: Option<Arc<Vec<DeviceSample>>>,
    /// One for each device; `None` if it has no file to read this time.
    readings: Vec<Option<Task<Reading>>>,
}

impl Collector {
    pub fn new(config: Config, lanes: Lanes) -> Collector {
        Collector {
            config,
            lanes,
            known: Known::default(),
            sources: VENDORS
                .iter()
                .filter_map(|vendor| vendor.new_source())
                .collect(),
            pacing: Pacing::default(),
            names: Arc::default(),
            processes: BTreeMap::new(),
            pids_from_drivers: BTreeSet::new(),
            departures: Departures::default(),
            allocations: Allocations::default(),
        }
    }

    /// Returns once the holders are known, so that the caller can do its own slow work meanwhile.
    pub fn begin(&mut self, request: CollectRequest) -> Pending {
        let mut pending = Pending {
            sample: Sample {
                time: clock::now(),
                ..Sample::default()
            },
            picked: Vec::new(),
            deadlines: Deadlines::from_now(self.config.timeout),
            request,
            devices: None,
            readings: Vec::new(),
        };
        let Some(visits) = self.find_devices(&mut pending) else {
            pending.sample.unfinished.push("the search for devices");
            return pending;
        };
        let devices = self.start_devices(&mut pending);
        self.each_source(&mut pending, |source, round, _| source.start(round));
        if request.scan != ProcessScan::Skip {
            self.allocations.note_visits(&visits);
            self.find_holders(visits, devices.clone(), &mut pending);
            self.find_client_owners(devices, &mut pending);
            self.each_source(&mut pending, |source, round, sample| {
                source.add_processes(round, sample)
            });
            self.identify_holders(&mut pending);
        }
        pending
    }

    pub fn finish(&mut self, mut pending: Pending) -> Sample {
        self.finish_devices(&mut pending);
        self.each_source(&mut pending, |source, round, sample| {
            source.finish(round, sample)
        });
        let Pending {
            mut sample,
            deadlines,
            request,
            ..
        } = pending;
        if request.scan != ProcessScan::Skip {
            // Without root, a vendor may name processes whose descriptors we cannot see.
            let listed = sample.listed.iter().map(|process| process.pid);
            let unnamed = listed.filter(|pid| !sample.processes.contains_key(pid));
            let names = self.identify(unnamed.collect(), &mut sample, deadlines.end);
            sample.has_holders = sample.has_device_list;
            sample.has_every_holder = self.known.table.has_more_than_init()
                || self.note().is_some()
                || request.scan == ProcessScan::DescriptorsAndMappings;
            if names.is_some() {
                sample.departed = self.departures.update(&sample, &self.known.table);
                self.departures.restore_owners(&mut sample, &self.processes);
            }
            // A capture's note holds its allocations.
            if request.search == Search::Full && sample.has_device_list && self.note().is_none() {
                let Known {
                    schedulers, table, ..
                } = &self.known;
                self.allocations.refresh(
                    &self.lanes,
                    *schedulers,
                    table,
                    &mut sample,
                    deadlines.end,
                );
            }
            self.allocations.add_to(&mut sample);
        }
        // A container's first process is its job, not its init.
        if let Some(init) = sample.processes.get_mut(&1) {
            init.info.is_system |= !sample.host.in_pid_namespace;
        }
        if self.config.interval.is_some() {
            self.pacing.remember(&sample.devices, &sample.holders);
            self.processes.clone_from(&sample.processes);
        }
        if ran_out_of_descriptors(&sample.problems) {
            // Otherwise what was missed now would be skipped at every later collection too.
            self.known.table = Arc::default();
            self.names = Arc::default();
        }
        if let Some(note) = self.note() {
            note.apply(&mut sample);
        }
        self.describe_troubles(&mut sample);
        sample
    }

    /// `None` unless the root is a capture.
    pub fn note(&self) -> Option<&Note> {
        self.known.inventory.note.as_deref()
    }

    /// Writes the vendors' part of a capture's note.
    pub fn write_source_notes(&self, out: &mut Writer) {
        for source in &self.sources {
            source.write_note(out);
        }
    }

    /// Returns the processes to visit; `None` if time or descriptors ran out.
    fn find_devices(&mut self, pending: &mut Pending) -> Option<Vec<Visit>> {
        let visits = self.take_inventory(pending, pending.deadlines.inventory)?;
        let inventory = &self.known.inventory;
        let Some(platform) = pending
            .sample
            .host
            .platform
            .filter(|_| !inventory.has_accelerator())
        else {
            return Some(visits);
        };
        let devices = Arc::default();
        let round = self.known.round(
            &self.lanes,
            self.config,
            pending.deadlines,
            pending.request,
            &devices,
        );
        let unlisted = Vec::from_iter(
            self.sources
                .iter_mut()
                .flat_map(|source| source.find_devices(&round, platform)),
        );
        if unlisted.is_empty() {
            return Some(visits);
        }
        // The numbering starts again, so that they come before a display adapter.
        self.known.inventory.discovered = Arc::default();
        self.known.inventory.unlisted = unlisted;
        self.take_inventory(pending, pending.deadlines.end)
    }

    fn take_inventory(&mut self, pending: &mut Pending, deadline: Instant) -> Option<Vec<Visit>> {
        let earlier = self.known.clone();
        let request = pending.request;
        let config = self.config;
        let sample = &mut pending.sample;
        let refresh = move |reader: &mut Reader| earlier.refreshed(reader, request, config);
        let (known, visits) = self.lanes.run(deadline, &mut sample.problems, refresh)?;
        if ran_out_of_descriptors(&sample.problems) {
            // A device that could not be listed would seem absent, and a sleeping one awake.
            return None;
        }
        self.known = known;
        sample.has_device_list = true;
        let inventory = &self.known.inventory;
        sample.host = inventory.host.clone();
        sample.devices = inventory.devices.clone();
        sample.holds = self.known.holds.clone();
        sample.lost = inventory.discovered.lost();
        sample
            .problems
            .extend_from_slice(&inventory.discovered.problems);
        Some(visits)
    }

    fn start_devices(&self, pending: &mut Pending) -> Arc<Vec<DeviceSample>> {
        for sample in &mut pending.sample.devices {
            sample.depth = self.pacing.depth(sample);
            let device = sample.device.clone();
            let depth = sample.depth;
            // Waking a lane for each of eight cards, ten times a second, costs more than all else.
            let has_files = !drivers::has_nothing_to_read(&device, depth);
            let read = move |reader: &mut Reader| drivers::read(reader, &device, depth);
            pending
                .readings
                .push(has_files.then(|| self.lanes.start(read)));
        }
        pending
            .devices
            .insert(Arc::new(pending.sample.devices.clone()))
            .clone()
    }

    fn finish_devices(&self, pending: &mut Pending) {
        let readings = std::mem::take(&mut pending.readings);
        let deadline = pending.deadlines.details;
        self.lanes
            .wait(deadline, &|| readings.iter().flatten().all(Task::is_done));
        if self.config.interval.is_none() {
            self.lanes.wait_for_replaced_lanes(deadline);
        }
        let sample = &mut pending.sample;
        for (device, task) in sample.devices.iter_mut().zip(readings) {
            match task.map_or(Some(Reading::default()), |task| {
                task.finish(&mut sample.problems)
            }) {
                Some(reading) => device.reading = reading,
                None => sample.unfinished.push("a device's sensors"),
            }
            self.pacing.complete(device);
        }
    }

    fn each_source(
        &mut self,
        pending: &mut Pending,
        step: fn(&mut dyn VendorSource, &Round<'_>, &mut Sample),
    ) {
        let Some(devices) = &pending.devices else {
            return;
        };
        let round = self.known.round(
            &self.lanes,
            self.config,
            pending.deadlines,
            pending.request,
            devices,
        );
        for source in &mut self.sources {
            step(source.as_mut(), &round, &mut pending.sample);
        }
    }

    /// Adds the reads that hang, and spells each path as the user would type it.
    fn describe_troubles(&self, sample: &mut Sample) {
        let root = self.lanes.root();
        for read in self.lanes.stuck_reads() {
            sample.hung.push(HungRead {
                path: read.path,
                gpu: None,
                waited: read.since.elapsed(),
            });
        }
        for source in &self.sources {
            source.review_hangs(sample);
        }
        for read in &mut sample.hung {
            let mut devices = sample.devices.iter().map(|sample| &sample.device);
            let owner =
                devices.find(|device| read.path.starts_with(&format!("{}/", device.folder)));
            read.gpu = read.gpu.or(owner.map(|device| device.index));
            read.path = root.display(&read.path);
        }
        for problem in &mut sample.problems {
            problem.path = root.display(&problem.path);
        }
        sample.problems.sort();
        sample.problems.dedup();
        sample.unfinished.dedup();
    }
}

impl Known {
    fn round<'a>(
        &'a self,
        lanes: &'a Lanes,
        config: Config,
        deadlines: Deadlines,
        request: CollectRequest,
        devices: &'a Arc<Vec<DeviceSample>>,
    ) -> Round<'a> {
        Round {
            lanes,
            config,
            deadlines,
            host: &self.inventory.host,
            with_processes: request.scan != ProcessScan::Skip,
            with_checks: request.with_checks,
            devices,
            note: self.inventory.note.as_deref().map(Note::value),
        }
    }

    /// What exists now, and the processes to visit.
    fn refreshed(
        &self,
        reader: &mut Reader,
        request: CollectRequest,
        config: Config,
    ) -> (Known, Vec<Visit>) {
        let mut next = self.clone();
        if request.search == Search::KnownOnly {
            next.inventory = self.inventory.with_power_states(reader);
            let visits = self.holders.keys().map(|&pid| Visit {
                pid,
                must_relist: false,
            });
            return (next, visits.collect());
        }
        next.inventory = self.inventory.refreshed(reader);
        if !Arc::ptr_eq(&next.inventory.discovered, &self.inventory.discovered) {
            // Descriptors were matched against the old devices, so all must be listed again.
            next.table = Arc::default();
            next.holders = Arc::default();
        }
        next.holds = holds::read(reader, &self.holds);
        if request.scan == ProcessScan::Skip {
            return (next, Vec::new());
        }
        next.schedulers = self.schedulers.refreshed(reader);
        let visits = Arc::make_mut(&mut next.table).refresh(reader, &next.holders, config.interval);
        (next, visits)
    }
}
