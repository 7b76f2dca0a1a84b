//! Adds up, from one reading to the next, how much of each GPU every user, job and pod has had.

use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::shares::{
    GpuTime, Measure, OwnerName, Split, Total, TotalKey, billed_holders,
};
use std::collections::BTreeMap;

/// Two readings that are further apart say too little about the time between them.
const LONGEST_GAP_SECONDS: f64 = 300.0;
/// How long a total outlasts its owner. Even the slowest scraper that counts sees its last value.
const KEPT_SECONDS: f64 = 3.0 * LONGEST_GAP_SECONDS;
const MICROJOULES_PER_JOULE: f64 = 1e6;

/// The totals behind the counters of the metrics.
#[derive(Default)]
pub struct Ledger {
    counters: BTreeMap<TotalKey, Counter>,
    /// When the last reading was taken, as the seconds that [`Ledger::add`] was given.
    read_at: Option<f64>,
    /// The GPUs' energy counters at the last reading, by address.
    microjoules: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Counter {
    time: GpuTime,
    /// The last reading that saw its owner on the GPU.
    seen_at: Option<f64>,
    /// What a scraper was last given.
    published: Option<GpuTime>,
}

impl Ledger {
    /// Adds a reading that was taken `now` seconds after some fixed moment. The time since the last
    /// one counts only for owners that both have seen.
    pub fn add(&mut self, snapshot: &Snapshot, now: f64) {
        // With some processes left out, the others would be given their shares.
        if snapshot.is_narrowed {
            return;
        }
        let previous = self.read_at.replace(now);
        let seconds = previous
            .map(|previous| now - previous)
            .filter(|&seconds| seconds <= LONGEST_GAP_SECONDS)
            .unwrap_or(0.0);
        let earlier_microjoules = std::mem::take(&mut self.microjoules);
        for gpu in snapshot.accelerators() {
            if let Some(microjoules) = gpu.sensors.energy_microjoules {
                self.microjoules.insert(gpu.address.clone(), microjoules);
            }
            let time = time_of(gpu, seconds, earlier_microjoules.get(&gpu.address).copied());
            for (owner, share) in shares_of_owners(snapshot, gpu) {
                let key = TotalKey {
                    gpu: gpu.address.clone(),
                    owner,
                };
                let counter = self.counters.entry(key).or_default();
                // With a share of 0, the totals still learn which figures are known.
                let has_stayed = counter.seen_at.replace(now) == previous;
                counter.time.add(time, if has_stayed { share } else { 0.0 });
            }
        }
        self.counters
            .retain(|_, counter| counter.seen_at >= Some(now - KEPT_SECONDS));
    }

    /// A total reads as 0 until it has been published, because Prometheus's `increase()` does not
    /// count the value that a series begins with.
    pub fn totals(&self) -> Vec<Total<'_>> {
        let mut totals = Vec::new();
        for (key, counter) in &self.counters {
            for measure in Measure::ALL {
                if let Some(value) = measure.of(&counter.time) {
                    let is_published = counter
                        .published
                        .is_some_and(|time| measure.of(&time).is_some());
                    totals.push(Total {
                        key,
                        measure,
                        value: if is_published { value } else { 0.0 },
                    });
                }
            }
        }
        totals
    }

    /// Notes that a scraper has been given the present totals.
    pub fn mark_published(&mut self) {
        for counter in self.counters.values_mut() {
            counter.published = Some(counter.time);
        }
    }
}

/// What the whole GPU has done in the last `seconds`, as far as that is known.
fn time_of(gpu: &Gpu, seconds: f64, earlier_microjoules: Option<u64>) -> GpuTime {
    let counted_joules = || {
        let grown = gpu
            .sensors
            .energy_microjoules?
            .checked_sub(earlier_microjoules?)?;
        (seconds > 0.0).then(|| grown as f64 / MICROJOULES_PER_JOULE)
    };
    let joules = counted_joules().or(gpu.sensors.power.watts().map(|watts| watts * seconds));
    GpuTime::of(seconds, gpu.load_over_time(), joules)
}

fn shares_of_owners(snapshot: &Snapshot, gpu: &Gpu) -> BTreeMap<OwnerName, f64> {
    let holdings = billed_holders(snapshot, gpu);
    let uses = Vec::from_iter(holdings.iter().map(|holding| holding.usage));
    let shares = Split::of(&uses, gpu.load_over_time()).shares;
    let mut by_owner = BTreeMap::new();
    for (holding, share) in holdings.iter().zip(shares) {
        let Some(owner) = holding.owner else { continue };
        let names = [
            OwnerKind::User.of(owner).map(OwnerName::User),
            OwnerKind::Job.of(owner).map(OwnerName::Job),
            OwnerKind::Pod.of(owner).map(OwnerName::Pod),
        ];
        for name in names.into_iter().flatten() {
            *by_owner.entry(name).or_default() += share;
        }
    }
    by_owner
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::owner::Allocation;
    use crate::snapshot::owner::Owner;

    fn owner(name: &str) -> Owner {
        Owner {
            user: Some(name.into()),
            ..Owner::default()
        }
    }

    /// One GPU at 25% and 100 W.
    fn held_by(names: &[&str]) -> Snapshot {
        let mut gpu = Gpu::default();
        gpu.users.extend(names.iter().map(|name| owner(name)));
        gpu.sensors.busy_percent = Some(25);
        gpu.sensors.power.average_watts = Some(100.0);
        Snapshot {
            gpus: vec![gpu],
            ..Snapshot::default()
        }
    }

    fn scrape(ledger: &mut Ledger, snapshot: &Snapshot, now: f64) {
        ledger.add(snapshot, now);
        ledger.mark_published();
    }

    /// Held, busy, idle and joules.
    fn totals_of(ledger: &Ledger, name: &str) -> Vec<f64> {
        let totals = ledger.totals().into_iter();
        let of_user = totals.filter(|total| total.key.owner == OwnerName::User(name.into()));
        of_user.map(|total| total.value).collect()
    }

    #[test]
    fn only_the_time_between_two_near_sightings_counts() {
        let mut ledger = Ledger::default();
        scrape(&mut ledger, &held_by(&[]), 0.0);
        scrape(&mut ledger, &held_by(&["a"]), 100.0);
        scrape(&mut ledger, &held_by(&["a"]), 140.0);
        let expected = [40.0, 10.0, 30.0, 4000.0];
        assert_eq!(totals_of(&ledger, "a"), expected);
        scrape(&mut ledger, &held_by(&["a"]), 3000.0);
        scrape(&mut ledger, &held_by(&[]), 3010.0);
        scrape(&mut ledger, &held_by(&["a"]), 3020.0);
        assert_eq!(totals_of(&ledger, "a"), expected);
    }

    #[test]
    fn a_total_is_published_as_zero_first_and_loses_nothing_by_that() {
        let mut ledger = Ledger::default();
        ledger.add(&held_by(&["a"]), 0.0);
        ledger.add(&held_by(&["a"]), 10.0);
        assert_eq!(totals_of(&ledger, "a"), [0.0; 4]);
        ledger.mark_published();
        ledger.add(&held_by(&["a"]), 20.0);
        assert_eq!(totals_of(&ledger, "a")[0], 20.0);
    }

    #[test]
    fn the_totals_of_an_owner_that_left_stay_for_a_while() {
        let mut ledger = Ledger::default();
        scrape(&mut ledger, &held_by(&["a"]), 0.0);
        scrape(&mut ledger, &held_by(&["a"]), 10.0);
        scrape(&mut ledger, &held_by(&[]), 900.0);
        assert_eq!(totals_of(&ledger, "a")[0], 10.0);
        scrape(&mut ledger, &held_by(&[]), 920.0);
        assert!(ledger.counters.is_empty());
    }

    #[test]
    fn an_allocation_holds_a_gpu_only_while_nobody_uses_it() {
        let mut ledger = Ledger::default();
        for (users, now) in [(&[][..], 0.0), (&[], 10.0), (&["a"], 20.0), (&["a"], 25.0)] {
            let mut snapshot = held_by(users);
            for name in ["b", "c"] {
                snapshot.gpus[0].allocated_to.push(Allocation {
                    owner: owner(name),
                    ..Allocation::default()
                });
            }
            scrape(&mut ledger, &snapshot, now);
        }
        for name in ["a", "b", "c"] {
            assert_eq!(totals_of(&ledger, name)[0], 5.0, "{name}");
        }
    }

    #[test]
    fn an_unknown_load_is_not_idle_and_an_energy_counter_beats_the_power() {
        let mut ledger = Ledger::default();
        let mut snapshot = held_by(&["a"]);
        snapshot.gpus[0].sensors.busy_percent = None;
        for (joules, now) in [(50, 0.0), (57, 10.0), (9000, 1000.0)] {
            snapshot.gpus[0].sensors.energy_microjoules = Some(joules * 1_000_000);
            scrape(&mut ledger, &snapshot, now);
        }
        assert_eq!(totals_of(&ledger, "a"), [10.0, 7.0]);
    }
}
