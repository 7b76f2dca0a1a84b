//! How deeply each device is read at a refresh.
//!
//! Every sensor read restarts a device's autosuspend timer, so polling alone would keep an idle
//! card awake for ever. An idle card that can sleep is therefore left alone for longer than that
//! timer.

use super::sample::{Depth, DeviceSample, Holders};
use crate::snapshot::gpu::GpuIndex;
use crate::units::Bytes;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const HARDWARE_EVERY: Duration = Duration::from_secs(10);
/// The kernel rounds autosuspend timers up to a whole second, and suspending takes a moment more.
const SLEEP_MARGIN: Duration = Duration::from_secs(2);

/// Reading a device's own busy counter takes the lock that its jobs are submitted under, so the
/// driver asks for one read a second. The margin keeps a refresh of one second from missing a turn.
const BUSY_COUNTER_EVERY: Duration = Duration::from_millis(950);

/// What changes when a device is used, and can be read without disturbing it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Activity {
    descriptors: usize,
    engine_time: u64,
    vram_used: Option<Bytes>,
}

struct Earlier {
    sample: DeviceSample,
    activity: Activity,
    resting_until: Option<Instant>,
    /// The reading after the first is never put off, because a rate needs two.
    is_first: bool,
}

impl Earlier {
    fn has_fresh_busy_counter(&self) -> bool {
        let counters = self.sample.reading.counters;
        let is_recent = |at: Instant| at.elapsed() < BUSY_COUNTER_EVERY;
        !self.is_first
            && counters.busy_microseconds.is_some()
            && counters.read_at.is_some_and(is_recent)
    }
}

/// Remembers when each device was last read, and how deeply.
#[derive(Default)]
pub struct Pacing(BTreeMap<GpuIndex, Earlier>);

impl Pacing {
    pub fn depth(&self, sample: &DeviceSample) -> Depth {
        if sample.is_asleep() {
            return Depth::Memory;
        }
        let Some(earlier) = self.0.get(&sample.device.index) else {
            return Depth::Hardware;
        };
        let hardware_read_at = earlier.sample.reading.hardware_read_at;
        if earlier
            .resting_until
            .is_some_and(|until| Instant::now() < until)
            || earlier.has_fresh_busy_counter()
        {
            Depth::Memory
        } else if hardware_read_at.is_some_and(|at| at.elapsed() < HARDWARE_EVERY) {
            Depth::Sensors
        } else {
            Depth::Hardware
        }
    }

    /// Fills in from the last reading what was not read this time.
    pub fn complete(&self, sample: &mut DeviceSample) {
        let Some(earlier) = self
            .0
            .get(&sample.device.index)
            .filter(|_| !sample.is_asleep())
        else {
            return;
        };
        let is_resting = earlier.resting_until.is_some();
        let earlier = &earlier.sample.reading;
        let reading = &mut sample.reading;
        if sample.depth != Depth::Hardware {
            reading.hardware = earlier.hardware.clone();
            reading.hardware_read_at = earlier.hardware_read_at;
        }
        if sample.depth == Depth::Memory {
            reading.sensors = earlier.sensors.clone();
            reading.counters = earlier.counters;
            reading.looks_integrated = earlier.looks_integrated;
            reading.held = is_resting;
        }
    }

    pub fn remember(&mut self, devices: &[DeviceSample], holders: &Holders) {
        let mut activities = client_activities(holders);
        let mut before = std::mem::take(&mut self.0);
        for sample in devices {
            let index = sample.device.index;
            let activity = Activity {
                vram_used: sample.reading.vram.used,
                ..activities.remove(&index).unwrap_or_default()
            };
            let is_first = !before.contains_key(&index);
            let unchanged = before
                .remove(&index)
                .filter(|earlier| earlier.activity == activity);
            let resting_until = unchanged.and_then(|earlier| rest_until(sample, &earlier));
            self.0.insert(
                index,
                Earlier {
                    sample: sample.clone(),
                    activity,
                    resting_until,
                    is_first,
                },
            );
        }
    }
}

fn client_activities(holders: &Holders) -> BTreeMap<GpuIndex, Activity> {
    let mut activities: BTreeMap<GpuIndex, Activity> = BTreeMap::new();
    for open in holders.values().flatten() {
        let Some(index) = open.target.gpu() else {
            continue;
        };
        let activity = activities.entry(index).or_default();
        activity.descriptors += 1;
        for engine in open
            .statistics
            .iter()
            .flat_map(|statistics| &statistics.info.engines)
        {
            let time = engine.busy_ns.or(engine.busy_cycles).unwrap_or(0);
            activity.engine_time = activity.engine_time.wrapping_add(time);
        }
    }
    activities
}

/// For a device whose clients have done nothing since `earlier`.
fn rest_until(sample: &DeviceSample, earlier: &Earlier) -> Option<Instant> {
    let now = &sample.reading;
    if sample.is_asleep() {
        return None;
    } else if sample.depth == Depth::Memory {
        return earlier.resting_until;
    }
    let is_idle = now.sensors.busy_percent.unwrap_or(0) == 0
        && now.counters.busy_microseconds == earlier.sample.reading.counters.busy_microseconds;
    let delay = sample.device.autosuspend.filter(|_| is_idle)?;
    Instant::now().checked_add(delay + SLEEP_MARGIN)
}
