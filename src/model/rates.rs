//! Loads and power from the growth of counters between two readings.

use crate::collect::device::Counters;
use crate::collect::sample::Sample;
use crate::kernel::gpu_metrics::COUNTED_REASONS;
use crate::snapshot::Snapshot;
use crate::snapshot::client::{Client, ClientId, Engine, EngineLoads};
use crate::snapshot::gpu::{Gpu, GpuIndex};
use crate::snapshot::process::{Identity, Part, Process};
use crate::snapshot::sensors::Sensors;
use crate::snapshot::server::Server;
use crate::units::{Bytes, NANOSECONDS_PER_SECOND, Pid, ProcessId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

/// Remembers the counters of the last reading.
#[derive(Default)]
pub struct Meter {
    has_read: bool,
    devices: BTreeMap<GpuIndex, DeviceMark>,
    cpu: BTreeMap<ProcessId, CounterMark>,
    /// By the server's PID.
    tokens: BTreeMap<Option<Pid>, CounterMark>,
}

#[derive(Default)]
struct DeviceMark {
    sensors: Sensors,
    counters: Counters,
    clients: BTreeMap<ClientId, ClientMark>,
    engine_seconds: BTreeMap<String, f64>,
}

struct ClientMark {
    read_at: Instant,
    evicted: Option<Bytes>,
    /// Busy counters may dip, so these are the highest values seen.
    engines: Vec<Engine>,
}

#[derive(Clone, Copy)]
struct CounterMark {
    count: u64,
    read_at: Instant,
    per_second: Option<f64>,
}

impl CounterMark {
    fn after(earlier: Option<&CounterMark>, count: u64, read_at: Instant) -> CounterMark {
        let per_second = earlier.and_then(|mark| match seconds_between(mark.read_at, read_at) {
            Some(seconds) => Some(count.checked_sub(mark.count)? as f64 / seconds),
            // The counter was not read again, so its last rate still stands.
            None => mark.per_second,
        });
        CounterMark {
            count,
            read_at,
            per_second,
        }
    }
}

impl Meter {
    pub fn apply(&mut self, sample: &Sample, snapshot: &mut Snapshot) {
        let mut earlier = std::mem::take(self);
        self.has_read = true;
        snapshot.has_rates = earlier.has_read;

        let users = snapshot
            .processes
            .iter_mut()
            .map(|process| &mut process.identity);
        let holders = snapshot
            .holders
            .iter_mut()
            .map(|holder| &mut holder.identity);
        for identity in users.chain(holders) {
            self.measure_cpu(&earlier, sample, identity);
        }
        for (gpu, device) in snapshot.gpus.iter_mut().zip(&sample.devices) {
            let holders = snapshot
                .holders
                .iter()
                .filter(|holder| holder.holds_driver(gpu.driver.as_deref()));
            let compute_pids = holders.map(|holder| holder.identity.pid).collect();
            let mut mark = earlier.devices.remove(&gpu.index).unwrap_or_default();
            let loads = mark.measure_clients(gpu, &mut snapshot.processes, &compute_pids);
            mark.measure_sensors(gpu, device.reading.counters, loads);
            self.devices.insert(gpu.index, mark);
        }
        for server in &mut snapshot.servers {
            self.measure_tokens(&earlier, server);
        }
    }

    fn measure_tokens(&mut self, earlier: &Meter, server: &mut Server) {
        let Some(tokens) = server.load.tokens else {
            return;
        };
        let mark = CounterMark::after(
            earlier.tokens.get(&server.pid),
            tokens.total,
            tokens.read_at,
        );
        server.tokens_per_second = mark.per_second;
        self.tokens.insert(server.pid, mark);
    }

    fn measure_cpu(&mut self, earlier: &Meter, sample: &Sample, identity: &mut Identity) {
        let Some(process) = sample.processes.get(&identity.pid) else {
            return;
        };
        let Some((stat, read_at)) = process.stat.zip(process.read_at) else {
            return;
        };
        let mark = CounterMark::after(earlier.cpu.get(&identity.id()), stat.cpu_ticks, read_at);
        identity.cpu_percent = mark
            .per_second
            .map(|ticks| ticks / sample.host.ticks_per_second * 100.0);
        self.cpu.insert(identity.id(), mark);
    }
}

impl DeviceMark {
    /// Returns the sum of all clients' loads. `compute_pids` are the processes that hold the
    /// driver's node for compute jobs.
    fn measure_clients(
        &mut self,
        gpu: &mut Gpu,
        processes: &mut [Process],
        compute_pids: &BTreeSet<Pid>,
    ) -> Option<EngineLoads> {
        let earlier = std::mem::take(&mut self.clients);
        let mut all_loads = None;
        for process in processes {
            let may_compute = gpu.capabilities.has_uncounted_queues
                && compute_pids.contains(&process.identity.pid);
            for part in process
                .parts
                .iter_mut()
                .filter(|part| part.gpu == Some(gpu.index))
            {
                for client in &mut part.clients {
                    self.measure_client(earlier.get(&client.id), client, gpu);
                    add_loads(&mut all_loads, client);
                    add_loads(&mut part.engine_percent, client);
                }
                if has_uncounted_work(gpu, part, may_compute) {
                    part.engine_percent = None;
                }
            }
        }
        gpu.engine_seconds = self.engine_seconds.clone();
        all_loads
    }

    fn measure_client(&mut self, earlier: Option<&ClientMark>, client: &mut Client, gpu: &Gpu) {
        let seconds = earlier.and_then(|mark| seconds_between(mark.read_at, client.read_at));
        // Kernels too old to number their clients print every engine.
        let omits_idle = gpu.capabilities.omits_idle_engines
            && matches!(client.id, ClientId::Number(_))
            && !client.is_garbled;
        let mut marks = earlier.map_or_else(Vec::new, |mark| mark.engines.clone());
        let mut loads = EngineLoads::new();
        for engine in &client.engines {
            let position = marks
                .iter()
                .position(|mark| mark.name == engine.name)
                .unwrap_or_else(|| {
                    marks.push(Engine {
                        name: engine.name.clone(),
                        busy_ns: omits_idle.then_some(0),
                        ..Engine::default()
                    });
                    marks.len() - 1
                });
            let mark = &mut marks[position];
            if let Some(percent) = engine
                .printed_percent
                .or_else(|| load(mark, engine, seconds?))
            {
                loads.insert(engine.name.clone(), percent);
            }
            if let Some(busy_ns) = engine.busy_ns {
                let grown = busy_ns.saturating_sub(mark.busy_ns.unwrap_or(0));
                *self.engine_seconds.entry(engine.name.clone()).or_default() +=
                    grown as f64 / NANOSECONDS_PER_SECOND;
            }
            mark.busy_ns = mark.busy_ns.max(engine.busy_ns);
            mark.busy_cycles = mark.busy_cycles.max(engine.busy_cycles);
            mark.total_cycles = engine.total_cycles;
        }
        let is_known_idle = omits_idle && seconds.is_some();
        client.engine_percent = (!loads.is_empty() || is_known_idle).then_some(loads);
        if let Some((now, before)) = client.evicted.zip(earlier.and_then(|mark| mark.evicted)) {
            client.evicted_growth = now - before;
        }
        self.clients.insert(
            client.id,
            ClientMark {
                read_at: client.read_at,
                evicted: client.evicted,
                engines: marks,
            },
        );
    }

    fn measure_sensors(&mut self, gpu: &mut Gpu, counters: Counters, loads: Option<EngineLoads>) {
        if let Some((before, now)) = self.counters.read_at.zip(counters.read_at) {
            match seconds_between(before, now) {
                Some(seconds) => self.add_rates(&mut gpu.sensors, counters, seconds),
                // A held reading keeps what was derived from it.
                None => gpu.sensors = self.sensors.clone(),
            }
        }
        // Where the clients miss compute jobs, their sum would make a busy card look idle.
        if gpu.sensors.busy_percent.is_none()
            && !gpu.asleep
            && !gpu.capabilities.has_uncounted_queues
            && let Some(loads) = loads
        {
            gpu.sensors.busy_percent = Some(loads.into_values().fold(0.0, f64::max).round() as u8);
            gpu.busy_from_clients = true;
        }
        self.sensors = gpu.sensors.clone();
        self.counters = counters;
    }

    fn add_rates(&self, sensors: &mut Sensors, counters: Counters, seconds: f64) {
        // Both counters are in millionths of their unit.
        let per_second = |now: Option<u64>, before: Option<u64>| {
            Some(now?.checked_sub(before?)? as f64 / 1e6 / seconds)
        };
        let watts = per_second(sensors.energy_microjoules, self.sensors.energy_microjoules);
        sensors.power.average_watts = sensors.power.average_watts.or(watts);
        let busy_share = per_second(counters.busy_microseconds, self.counters.busy_microseconds);
        let busy_percent = busy_share.map(|share| (share.min(1.0) * 100.0).round() as u8);
        sensors.busy_percent = sensors.busy_percent.or(busy_percent);
        if let Some((now, before)) = counters.throttle.zip(self.counters.throttle) {
            let grown = (0..now.len()).filter(|&counter| now[counter] > before[counter]);
            let mut reasons = BTreeSet::new();
            reasons.extend(grown.map(|counter| COUNTED_REASONS[counter]));
            sensors.throttle = Some(reasons.into_iter().collect());
        }
    }
}

fn seconds_between(earlier: Instant, later: Instant) -> Option<f64> {
    (later > earlier).then(|| (later - earlier).as_secs_f64())
}

fn load(mark: &Engine, now: &Engine, seconds: f64) -> Option<f64> {
    let grown = |counter: fn(&Engine) -> Option<u64>| {
        Some(counter(now)?.saturating_sub(counter(mark)?) as f64)
    };
    let by_time = grown(|engine| engine.busy_ns).map(|ns| ns / NANOSECONDS_PER_SECOND / seconds);
    let by_cycles = || {
        let at_full_clock = now.max_hz.map(|hertz| hertz as f64 * seconds);
        let possible = grown(|engine| engine.total_cycles).or(at_full_clock);
        Some(grown(|engine| engine.busy_cycles)? / possible.filter(|&cycles| cycles > 0.0)?)
    };
    let share = by_time.or_else(by_cycles)? / f64::from(now.capacity.unwrap_or(1));
    // The share can pass 1: time is booked when a job ends, and amdgpu adds up its rings without
    // saying how many there are.
    Some(share.min(1.0) * 100.0)
}

fn add_loads(sums: &mut Option<EngineLoads>, client: &Client) {
    let Some(loads) = &client.engine_percent else {
        return;
    };
    let sums = sums.get_or_insert_default();
    for (name, percent) in loads {
        let sum = sums.entry(name.clone()).or_default();
        *sum = (*sum + percent).min(100.0);
    }
}

/// ROCm's queues bypass the counters, so a job at full speed would read as idle.
fn has_uncounted_work(gpu: &Gpu, part: &Part, may_compute: bool) -> bool {
    let is_rocm_job = gpu.capabilities.has_uncounted_queues && part.rocm.is_some();
    is_rocm_job || (may_compute && part.gpu_percent() == Some(0.0))
}

/// For how long each GPU has done nothing.
#[derive(Default)]
pub struct IdleClock {
    /// By address, for those that were idle at the last reading.
    idle_since: BTreeMap<String, Instant>,
    first_read_at: Option<Instant>,
}

impl IdleClock {
    /// Time counts from the first reading that found a GPU idle, so it is a lower bound. Returns
    /// the seconds since the very first reading.
    pub fn apply(&mut self, snapshot: &mut Snapshot, now: Instant) -> f64 {
        let mut earlier = std::mem::take(&mut self.idle_since);
        for gpu in &mut snapshot.gpus {
            let mut since = now;
            if gpu.is_idle() {
                since = earlier.remove(&gpu.address).unwrap_or(now);
                self.idle_since.insert(gpu.address.clone(), since);
            }
            if snapshot.has_rates && gpu.load_over_time().is_some() {
                gpu.idle_seconds = Some((now - since).as_secs_f64());
            }
        }
        (now - *self.first_read_at.get_or_insert(now)).as_secs_f64()
    }
}
