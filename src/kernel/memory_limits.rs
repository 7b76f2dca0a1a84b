//! A cgroup's limit on memory, and the counts of the OOM killer's victims.
//! Documentation/admin-guide/cgroup-v2.rst, cgroup-v1/memory.rst and mm/vmstat.c.

use crate::text::bytes::{field, number};

/// From `memory.events`, `memory.oom_control` or `/proc/vmstat`, which all have the same line.
pub fn oom_kills(bytes: &[u8]) -> Option<u64> {
    number(field(bytes, "oom_kill", b' ')?)
}

/// In bytes, from `memory.max` or `memory.limit_in_bytes`. `None` if there is no limit.
pub fn limit(bytes: &[u8]) -> Option<u64> {
    // Version 1 prints the largest number of whole pages in place of `max`.
    const NO_LIMIT: u64 = 1 << 60;
    number(bytes.trim_ascii()).filter(|&limit| limit < NO_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &[u8] = b"oom_kill_disable 0\nunder_oom 0\noom_kill 3\n";
    const VERSION_2: &[u8] = b"low 0\nhigh 0\nmax 41\noom 2\noom_kill 1\noom_group_kill 0\n";

    #[test]
    fn both_versions_give_their_kills_and_their_limit() {
        assert_eq!([VERSION_1, VERSION_2].map(oom_kills), [Some(3), Some(1)]);
        assert_eq!(limit(b"104857600\n"), Some(100 << 20));
        assert_eq!(
            [limit(b"max\n"), limit(b"9223372036854771712\n")],
            [None, None]
        );
    }

    #[test]
    fn any_bytes_are_safe() {
        crate::fuzz::check(&[VERSION_1, VERSION_2, b"104857600\n"], |bytes| {
            oom_kills(bytes);
            limit(bytes);
        });
    }
}
