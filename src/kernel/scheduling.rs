//! How threads get their CPUs: `/proc/PID/schedstat` (Documentation/scheduler/sched-stats.rst), and
//! the quota of a cgroup (Documentation/admin-guide/cgroup-v2.rst, scheduler/sched-bwc.rst).

use crate::text::bytes::{field, lines, number, words};

/// What one thread has had of the CPUs since it began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedstat {
    pub running_ns: u64,
    /// It was ready to run, and waited for a CPU.
    pub queued_ns: u64,
    /// How often it was put on a CPU.
    pub slices: u64,
}

/// `None` also where the kernel keeps no such counts, and so prints zeros.
pub fn schedstat(bytes: &[u8]) -> Option<Schedstat> {
    let mut numbers = words(bytes).map(number);
    let counts = Schedstat {
        running_ns: numbers.next()??,
        queued_ns: numbers.next()??,
        slices: numbers.next()??,
    };
    (counts.slices > 0).then_some(counts)
}

/// The folders under `/sys/fs/cgroup` that may hold a controller's files for a process, from its
/// own up to the root. `bytes` is its `cgroup` file.
pub fn cgroup_folders(bytes: &[u8], controller: &str) -> Vec<String> {
    const MAX_DEPTH: usize = 16;
    let rows = lines(bytes).filter_map(|line| {
        str::from_utf8(line)
            .ok()?
            .split_once(':')?
            .1
            .split_once(':')
    });
    let rows = Vec::from_iter(rows.take(32));
    let of_version_1 = rows
        .iter()
        .find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
    let (mount, path) =
        match of_version_1.or(rows.iter().find(|(controllers, _)| controllers.is_empty())) {
            Some(&("", path)) => (String::new(), path),
            Some(&(_, path)) => (format!("/{controller}"), path),
            None => return Vec::new(),
        };
    // A cgroup outside the reader's namespace begins with `..`, and is not in the mount.
    if path.split('/').any(|name| name == "..") {
        return Vec::new();
    }
    let paths = std::iter::successors(Some(path.trim_end_matches('/')), |path| {
        Some(path.rsplit_once('/')?.0)
    });
    paths
        .take(MAX_DEPTH)
        .map(|path| format!("sys/fs/cgroup{mount}{path}"))
        .collect()
}

/// How many CPUs `cpu.max` allows. `None` if it sets no limit.
pub fn quota_cpus(cpu_max: &[u8]) -> Option<f64> {
    let mut numbers = words(cpu_max).map(number::<u64>);
    let quota = numbers.next()??;
    let period = numbers.next()?.filter(|&period| period > 0)?;
    Some(quota as f64 / period as f64)
}

/// For how long a cgroup has been held back, from its `cpu.stat` of either version.
pub fn throttled_ns(cpu_stat: &[u8]) -> Option<u64> {
    let value = |key| number::<u64>(field(cpu_stat, key, b' ')?);
    value("throttled_usec")
        .map(|microseconds| microseconds.saturating_mul(1000))
        .or_else(|| value("throttled_time"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_of_version_1_goes_before_the_unified_tree() {
        let hybrid = b"3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/c\n";
        assert_eq!(
            cgroup_folders(hybrid, "cpu"),
            [
                "sys/fs/cgroup/cpu/a/b",
                "sys/fs/cgroup/cpu/a",
                "sys/fs/cgroup/cpu"
            ]
        );
        assert_eq!(
            cgroup_folders(hybrid, "memory"),
            ["sys/fs/cgroup/c", "sys/fs/cgroup"]
        );
        assert_eq!(cgroup_folders(b"0::/\n", "cpu"), ["sys/fs/cgroup"]);
        assert!(cgroup_folders(b"0::/../other\n", "cpu").is_empty());
    }

    #[test]
    fn no_limit_is_no_quota() {
        assert_eq!(
            [&b"max 100000"[..], b"-1 100000", b"150000 100000\n"].map(quota_cpus),
            [None, None, Some(1.5)]
        );
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(
            &[
                "12 34 5",
                "2:cpu:/a/b\n0::/c",
                "nr_periods 4\nthrottled_usec 9",
            ],
            |bytes| {
                (
                    schedstat(bytes),
                    cgroup_folders(bytes, "cpu"),
                    quota_cpus(bytes),
                    throttled_ns(bytes),
                )
            },
        );
    }
}
