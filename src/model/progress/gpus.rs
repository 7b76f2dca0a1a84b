//! What a job's GPUs say: whether they work, only wait, or rest.

use super::JobSample;
use crate::collect::progress::jobs::Job;
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::{BUSY_PERCENT, Gpu};
use crate::snapshot::process::{Part, Process};
use crate::snapshot::progress::{JobGpu, Verdict};
use crate::text::ranges;
use crate::units::Pid;

/// A collective that waits for a missing rank is a kernel that spins. The load is then full, while
/// the memory is hardly used and the card draws little more than at rest.
const SPINNING_LOAD_PERCENT: f64 = 90.0;
const MAX_WAITING_MEMORY_LOAD_PERCENT: f64 = 5.0;
const MAX_WAITING_SHARE_OF_CAP: f64 = 0.45;
/// Of what the card drew while this job worked.
const MAX_WAITING_SHARE_OF_USUAL: f64 = 0.6;
/// From this load of a GPU or a core on, another job counts as working on the card too.
const RIVAL_PERCENT: f64 = 20.0;

/// One of a job's GPUs at one moment.
#[derive(Clone)]
pub struct GpuLook {
    pub gpu: JobGpu,
    /// The job's processes on it.
    pub pids: Vec<Pid>,
    pub load: Option<f64>,
    pub memory_load: Option<f64>,
    pub watts: Option<f64>,
    pub cap_watts: Option<f64>,
    /// What it drew while the job worked, where that has been seen.
    pub usual_watts: Option<f64>,
    /// Why it holds its clocks down, unless that is only its power limit.
    pub throttle: Option<&'static str>,
    /// Another job's process that works on it.
    pub rival: Option<String>,
}

pub fn looks(snapshot: &Snapshot, job: &Job) -> Vec<GpuLook> {
    let look_at = |gpu: &Gpu| {
        let users = snapshot.parts_on(gpu).filter(|(_, part)| part.is_in_use);
        let pids = Vec::from_iter(
            users
                .clone()
                .map(|(process, _)| process.identity.pid)
                .filter(|&pid| job.has(pid)),
        );
        let is_rival = |(process, part): &(&Process, &Part)| {
            let identity = &process.identity;
            let percent = part
                .gpu_percent()
                .filter(|_| part.sole_user_percent.is_none())
                .or(identity.cpu_percent);
            !job.has(identity.pid) && !identity.is_desktop && percent >= Some(RIVAL_PERCENT)
        };
        let faults = gpu
            .sensors
            .throttle
            .iter()
            .flatten()
            .filter(|reason| reason.is_fault());
        (!pids.is_empty()).then(|| GpuLook {
            gpu: JobGpu {
                index: gpu.index,
                address: gpu.address.clone(),
            },
            pids,
            load: gpu.load_over_time(),
            memory_load: gpu.sensors.memory_busy_percent.map(f64::from),
            watts: gpu.sensors.power.watts(),
            cap_watts: gpu.sensors.power.cap_watts,
            usual_watts: None,
            throttle: faults.max().map(|reason| reason.name()),
            rival: users
                .clone()
                .find(is_rival)
                .map(|(process, _)| process.identity.mention()),
        })
    };
    snapshot.accelerators().filter_map(look_at).collect()
}

/// What the sensors of a GPU suggest. They never prove a hang: tiny kernels look like waiting.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Activity {
    /// Its sensors are missing, or may show another job's work.
    Unknown,
    Rests,
    /// Its load is full, and nothing says whether that is work.
    Full,
    OnlyWaits,
    Works,
}

/// The readings of one GPU.
pub struct Readings<'a>(Vec<&'a GpuLook>);

impl<'a> Readings<'a> {
    pub fn latest(&self) -> &'a GpuLook {
        self.0[self.0.len() - 1]
    }

    fn mean(&self, figure: fn(&GpuLook) -> Option<f64>) -> Option<f64> {
        mean(self.0.iter().filter_map(|look| figure(look)))
    }

    pub fn load(&self) -> Option<f64> {
        self.mean(|look| look.load)
    }

    /// The latest value, if at least half of the readings have one.
    pub fn mostly<T>(&self, get: impl Fn(&'a GpuLook) -> Option<T>) -> Option<T> {
        let mut values = Vec::from_iter(self.0.iter().filter_map(|&look| get(look)));
        let is_usual = values.len() * 2 >= self.0.len();
        values.pop().filter(|_| is_usual)
    }

    fn has_power_fallen(&self) -> bool {
        let shares = self.mean(|look| look.watts).zip(self.latest().usual_watts);
        shares.is_some_and(|(watts, usual)| watts <= usual * MAX_WAITING_SHARE_OF_USUAL)
    }

    fn activity(&self) -> Activity {
        let Some(load) = self
            .load()
            .filter(|_| self.mostly(|look| look.rival.as_ref()).is_none())
        else {
            return Activity::Unknown;
        };
        let of_cap = self.mean(|look| Some(look.watts? / look.cap_watts?));
        let draws_little =
            of_cap.map(|share| share <= MAX_WAITING_SHARE_OF_CAP || self.has_power_fallen());
        let spares_memory = self
            .mean(|look| look.memory_load)
            .map(|load| load <= MAX_WAITING_MEMORY_LOAD_PERCENT);
        match [draws_little, spares_memory] {
            _ if load < BUSY_PERCENT => Activity::Rests,
            signs if load < SPINNING_LOAD_PERCENT || signs.contains(&Some(false)) => {
                Activity::Works
            }
            [None, None] => Activity::Full,
            _ => Activity::OnlyWaits,
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The readings of all of a job's GPUs.
pub struct Gpus<'a>(pub Vec<Readings<'a>>);

impl<'a> Gpus<'a> {
    pub fn of(samples: &'a [JobSample]) -> Gpus<'a> {
        let mut all: Vec<Readings<'a>> = Vec::new();
        for look in samples.iter().flat_map(|sample| &sample.gpus) {
            match all
                .iter_mut()
                .find(|readings| readings.latest().gpu == look.gpu)
            {
                Some(readings) => readings.0.push(look),
                None => all.push(Readings(vec![look])),
            }
        }
        Gpus(all)
    }

    pub fn list(&self) -> Vec<JobGpu> {
        self.0
            .iter()
            .map(|readings| readings.latest().gpu.clone())
            .collect()
    }

    fn of_process(&self, pid: Pid) -> impl Iterator<Item = &Readings<'a>> {
        self.0
            .iter()
            .filter(move |readings| readings.latest().pids.contains(&pid))
    }

    fn greatest<'b>(gpus: impl Iterator<Item = &'b Readings<'b>>) -> Activity {
        gpus.map(Readings::activity)
            .fold(Activity::Unknown, |most, activity| {
                if activity > most { activity } else { most }
            })
    }

    pub fn activity_of(&self, pid: Pid) -> Activity {
        Gpus::greatest(self.of_process(pid))
    }

    /// The mean load of the GPUs of one process.
    pub fn load_of(&self, pid: Pid) -> Option<f64> {
        mean(self.of_process(pid).filter_map(Readings::load))
    }

    /// Whether any of them works.
    pub fn work(&self) -> bool {
        Gpus::greatest(self.0.iter()) == Activity::Works
    }

    /// Whether some only wait, and none works.
    pub fn only_wait(&self) -> bool {
        Gpus::greatest(self.0.iter()) == Activity::OnlyWaits
    }

    /// Whether there are some, and each is known to do no work.
    pub fn rest_or_wait(&self) -> bool {
        !self.0.is_empty()
            && self.0.iter().all(|readings| {
                matches!(readings.activity(), Activity::Rests | Activity::OnlyWaits)
            })
    }

    /// Whether one draws far less than it did while the job worked.
    pub fn has_power_fallen(&self) -> bool {
        self.0.iter().any(Readings::has_power_fallen)
    }

    /// A card at work never reads the same for long, and a sensor that is stale does.
    pub fn have_readings_changed(&self) -> bool {
        let figures = |look: &GpuLook| [look.load, look.memory_load, look.watts];
        self.0.iter().any(|readings| {
            readings
                .0
                .iter()
                .any(|look| figures(look) != figures(readings.latest()))
        })
    }

    /// One sentence for each kind of activity.
    pub fn describe(&self, verdict: Verdict) -> Vec<String> {
        let kinds = [
            Activity::OnlyWaits,
            Activity::Full,
            Activity::Works,
            Activity::Rests,
            Activity::Unknown,
        ];
        let sentence = |kind: Activity| {
            let alike =
                Vec::from_iter(self.0.iter().filter(|readings| readings.activity() == kind));
            let mean_of = |figure: fn(&GpuLook) -> Option<f64>| {
                mean(alike.iter().filter_map(|readings| readings.mean(figure)))
            };
            let indexes = ranges::compress(
                alike
                    .iter()
                    .map(|readings| readings.latest().gpu.index.0 as u32),
            );
            let (subject, remark) = match alike.len() {
                1 => (format!("GPU {indexes} shows"), ": it only waits"),
                _ => (format!("GPUs {indexes} show"), ": they only wait"),
            };
            let mut sentence = format!("{subject} {:.0}% load", mean_of(|look| look.load)?);
            sentence.extend(mean_of(|look| look.watts).map(|watts| format!(" at {watts:.0} W")));
            sentence.extend(
                mean_of(|look| look.watts.and(look.cap_watts)).map(|cap| format!(" of {cap:.0}")),
            );
            if kind == Activity::OnlyWaits && verdict >= Verdict::Waiting {
                sentence.extend(
                    mean_of(|look| look.usual_watts)
                        .map(|usual| format!(", down from {usual:.0} W")),
                );
                sentence += remark;
            }
            Some(sentence + ".")
        };
        kinds.into_iter().filter_map(sentence).collect()
    }
}
