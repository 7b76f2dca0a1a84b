//! `/proc/PID/stat`, `status`, `io`, `stack` and `maps`.
//! Documentation/filesystems/proc.rst.

use super::fdinfo::size;
use crate::snapshot::activity::IoBytes;
use crate::text::bytes::{before, field, hex, lines, number, split, words};
use crate::units::{Bytes, Pid, Uid};

/// The fields of `stat` that gpuwho uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub state: char,
    pub parent: Pid,
    /// User and system time together.
    pub cpu_ticks: u64,
    /// The same, of all children that it has waited for.
    pub reaped_ticks: u64,
    /// Page faults of both kinds.
    pub faults: u64,
    pub threads: u32,
    /// Since boot. With the PID it identifies a process.
    pub start_ticks: u64,
    pub resident_pages: u64,
    /// It has been sent SIGKILL or has begun to exit, and will run no more code of its own.
    pub is_killed: bool,
    /// Of a zombie, as `wait` gives it. It is 0 also for a reader who may not see it.
    pub exit_status: i32,
}

/// Among the flags (include/linux/sched.h).
pub const PF_EXITING: u64 = 0x4;
/// Among the pending signals.
const SIGKILL_BIT: u64 = 1 << 8;

/// Those fields, and the name of the process.
#[derive(Debug, PartialEq)]
pub struct StatFile<'a> {
    /// The command name, as the process has set it.
    pub comm: &'a [u8],
    pub stat: Stat,
}

/// The command name may hold anything, so it ends at the last `)`.
pub fn stat(bytes: &[u8]) -> Option<StatFile<'_>> {
    let open = bytes.iter().position(|&byte| byte == b'(')?;
    let close = bytes.iter().rposition(|&byte| byte == b')')?;
    let comm = bytes.get(open + 1..close)?;

    let mut fields = words(&bytes[close + 1..]);
    let state = *fields.next()?.first()?;
    if !state.is_ascii_alphabetic() {
        return None;
    }
    let parent = number(fields.next()?)?;
    // Skips the process group, the session, the terminal and its group.
    let flags: u64 = number(fields.nth(4)?).unwrap_or_default();
    // Each count of faults is followed by that of its children.
    let minor_faults: u64 = number(fields.next()?).unwrap_or_default();
    let major_faults = number(fields.nth(1)?).unwrap_or_default();
    let user_ticks: u64 = number(fields.nth(1)?)?;
    let system_ticks = number(fields.next()?)?;
    let reaped_user_ticks: u64 = number(fields.next()?)?;
    let reaped_system_ticks = number(fields.next()?)?;
    // Skips the priority and the nice value.
    let threads = number(fields.nth(2)?)?;
    // Skips an obsolete timer.
    let start_ticks = number(fields.nth(1)?)?;
    // Skips the virtual size.
    let resident_pages = number(fields.nth(1)?)?;
    // Skips a limit and five addresses.
    let pending_signals: u64 = fields.nth(6).and_then(number).unwrap_or_default();
    // Only a zombie is worth the twenty fields in between.
    let exit_status = if state == b'Z' {
        fields.nth(20).and_then(number)
    } else {
        None
    };
    let stat = Stat {
        exit_status: exit_status.unwrap_or(0),
        state: char::from(state),
        parent,
        cpu_ticks: user_ticks.checked_add(system_ticks)?,
        reaped_ticks: reaped_user_ticks.checked_add(reaped_system_ticks)?,
        faults: minor_faults.saturating_add(major_faults),
        threads,
        start_ticks,
        resident_pages,
        is_killed: flags & PF_EXITING != 0 || pending_signals & SIGKILL_BIT != 0,
    };
    Some(StatFile { comm, stat })
}

impl Stat {
    pub fn is_zombie(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }

    /// A process whose first thread has left shows as a zombie while the others work on.
    pub fn has_ended(&self) -> bool {
        self.is_zombie() && self.threads <= 1
    }
}

/// The counts include all children that the process has waited for.
pub fn io(bytes: &[u8]) -> Option<IoBytes> {
    let mut values = lines(bytes).map(|line| {
        let (_key, value) = split(line, b':')?;
        number(value)
    });
    Some(IoBytes {
        read: values.next()??,
        written: values.next()??,
        // Skips the counts of read and write calls.
        storage_read: values.nth(2)??,
        storage_written: values.next()??,
    })
}

/// The fields of `status` that gpuwho uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StatusFile {
    pub uid: Option<Uid>,
    /// The PID in the innermost namespace, for a process in a nested one.
    pub namespace_pid: Option<Pid>,
    pub resident: Option<Bytes>,
    /// The most that has been resident since its last `exec`.
    pub peak_resident: Option<Bytes>,
}

pub fn status(bytes: &[u8]) -> StatusFile {
    let value = |key| field(bytes, key, b':');
    StatusFile {
        uid: value("Uid").and_then(|ids| number(words(ids).next()?)),
        namespace_pid: value("NSpid").and_then(|pids| number(words(pids).skip(1).last()?)),
        resident: value("VmRSS").and_then(size),
        peak_resident: value("VmHWM").and_then(size),
    }
}

/// Whether a thread's `stack` has a frame in this module, or in one whose name begins with it.
pub fn is_inside_module(stack: &[u8], module: &str) -> bool {
    lines(stack).any(|frame| {
        let name = words(frame).last().and_then(|word| word.strip_prefix(b"["));
        name.is_some_and(|name| name.starts_with(module.as_bytes()))
    })
}

/// Where the first page of a file is mapped.
pub struct MappedFile<'a> {
    pub address: u64,
    pub path: &'a [u8],
}

/// `None` for any other line of `maps`.
pub fn start_of_file(line: &[u8]) -> Option<MappedFile<'_>> {
    let mut columns = words(line);
    let address = hex(before(columns.next()?, b'-'))?;
    let offset = hex(columns.nth(1)?)?;
    let path = &line[line.iter().position(|&byte| byte == b'/')?..];
    (offset == 0).then_some(MappedFile { address, path })
}

/// The path on a line of `maps`, if it lies under `/dev`.
pub fn mapped_device(line: &[u8]) -> Option<&[u8]> {
    const PATH_COLUMN: usize = 5;
    words(line)
        .nth(PATH_COLUMN)
        .filter(|path| path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAT: &str =
        "42 (a) S 1 (\nb) D 7 42 42 0 -1 4194560 10 0 0 0 50 10 3 4 20 0 1 0 900 1000 25 0 0\n";
    const STATUS: &str =
        "Name:\tx\nUid:\t1000\t0\t0\t0\nNSpid:\t42\t9\t3\nVmHWM:\t9 kB\nVmRSS:\t   8 kB\n";

    #[test]
    fn a_name_may_hold_brackets_and_newlines() {
        let expected = Stat {
            exit_status: 0,
            faults: 10,
            state: 'D',
            parent: 7,
            cpu_ticks: 60,
            reaped_ticks: 7,
            threads: 1,
            start_ticks: 900,
            resident_pages: 25,
            is_killed: false,
        };
        let file = stat(STAT.as_bytes()).unwrap();
        assert_eq!(file.comm, b"a) S 1 (\nb");
        assert_eq!(file.stat, expected);
    }

    #[test]
    fn a_process_is_killed_once_it_exits_or_has_sigkill_pending() {
        let is_killed = |text: String| stat(text.as_bytes()).unwrap().stat.is_killed;
        assert!(is_killed(STAT.replace("4194560", "4194564")));
        assert!(is_killed(STAT.replace("25 0 0", "25 0 0 0 0 0 0 256")));
        assert!(!is_killed(STAT.replace("25 0 0", "25 0 0 0 0 0 0 16384")));
    }

    const IO: &str = "rchar: 1\nwchar: 2\nsyscr: 3\nsyscw: 4\nread_bytes: 5\nwrite_bytes: 6\n";

    #[test]
    fn io_skips_the_counts_of_calls() {
        assert_eq!(
            io(IO.as_bytes()),
            Some(IoBytes {
                read: 1,
                written: 2,
                storage_read: 5,
                storage_written: 6
            })
        );
    }

    #[test]
    fn the_namespace_pid_is_the_innermost() {
        let expected = StatusFile {
            uid: Some(1000),
            namespace_pid: Some(3),
            resident: Some(Bytes(8192)),
            peak_resident: Some(Bytes(9216)),
        };
        assert_eq!(status(STATUS.as_bytes()), expected);
        assert_eq!(status(b"NSpid:\t42\n").namespace_pid, None);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[STAT, STATUS, IO, "0-1 rw-s 0 0:5 9 /dev/kfd"], |bytes| {
            (
                stat(bytes).is_some(),
                status(bytes),
                io(bytes),
                mapped_device(bytes).is_some(),
                start_of_file(bytes).is_some(),
                is_inside_module(bytes, "a"),
            )
        });
    }
}
