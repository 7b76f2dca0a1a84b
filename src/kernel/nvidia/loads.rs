//! The driver's ring of load samples (`ctrl2080gpumon.h`). Each sample names at most one process,
//! so a process's load is a statistical share, and needs no second reading.

use super::branches::Sizes;
use super::requests::{Block, Control};
use crate::units::Pid;
use std::collections::BTreeMap;

const SAMPLES: usize = 72;
const FIRST_AT: usize = 16;
/// From the load, in a sample.
const PID_OFFSET: usize = 8;
const WINDOW_NS: u64 = 1_000_000_000;

/// `NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2`.
pub fn request(sizes: Sizes) -> Control {
    const PERFMON_UTIL: u32 = 2;
    let ring = SAMPLES * sizes.sample;
    Control {
        command: 0x2080_2096,
        parameters: Block::zeroed(FIRST_AT + ring)
            .with(0, PERFMON_UTIL)
            .with(4, ring as u32)
            .with(8, SAMPLES as u32),
    }
}

/// The loads that the samples add up to.
#[derive(Debug, PartialEq)]
pub struct Loads {
    pub device_percent: f64,
    pub by_pid: BTreeMap<Pid, f64>,
}

/// The means over the last second that the ring holds. `None` if it is empty or makes no sense.
pub fn answer(block: &Block, sizes: Sizes) -> Option<Loads> {
    let count = (block.u32_at(8) as usize).min(SAMPLES);
    let starts = || (0..count).map(|position| FIRST_AT + position * sizes.sample);
    let newest = starts()
        .map(|start| block.u64_at(start))
        .max()
        .filter(|&time| time > 0)?;
    let recent = Vec::from_iter(starts().filter(|&start| newest - block.u64_at(start) < WINDOW_NS));

    let mut loads = Loads {
        device_percent: 0.0,
        by_pid: BTreeMap::new(),
    };
    for start in &recent {
        let percent = f64::from(block.u32_at(start + sizes.sample_load_at)) / 100.0;
        if percent > 100.0 {
            return None;
        }
        let share = percent / recent.len() as f64;
        loads.device_percent += share;
        let pid = block.u32_at(start + sizes.sample_load_at + PID_OFFSET);
        if pid != 0 && pid != u32::MAX && share > 0.0 {
            *loads.by_pid.entry(pid).or_default() += share;
        }
    }
    Some(loads)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::nvidia::branches::BRANCHES;

    const SIZES: Sizes = BRANCHES[0].sizes;

    /// Each sample is its time in milliseconds, its PID and its percentage.
    fn ring(samples: &[(u32, Pid, u32)]) -> Block {
        let mut block = request(SIZES).parameters;
        for (position, &(ms, pid, percent)) in samples.iter().enumerate() {
            let start = FIRST_AT + position * SIZES.sample;
            block = block
                .with(start, ms * 1_000_000)
                .with(start + 124, percent * 100)
                .with(start + 132, pid);
        }
        block
    }

    #[test]
    fn a_process_gets_its_share_of_the_last_second_wherever_the_ring_begins() {
        let block = ring(&[
            (3750, 7, 80),
            (4000, 8, 40),
            (3000, 9, 100),
            (3250, 7, 80),
            (3500, u32::MAX, 0),
        ]);
        let by_pid = BTreeMap::from_iter([(7, 40.0), (8, 10.0)]);
        assert_eq!(
            answer(&block, SIZES),
            Some(Loads {
                device_percent: 50.0,
                by_pid
            })
        );
    }

    #[test]
    fn an_empty_or_absurd_ring_gives_no_load() {
        assert_eq!(answer(&ring(&[]), SIZES), None);
        assert_eq!(answer(&ring(&[(1, 7, 101)]), SIZES), None);
        let valid = [&ring(&[(1, 7, 5)]).0[..1000]];
        crate::fuzz::check(&valid, |bytes| answer(&Block(bytes.to_vec()), SIZES));
    }
}
