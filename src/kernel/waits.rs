//! What a sleeping thread waits for, from `/proc/PID/task/TID/syscall` and `wchan` (proc(5)).

use crate::text::bytes::{hex, number, words};

/// A system call that a thread sleeps in, with the arguments that say what it waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read {
        descriptor: u32,
    },
    Write {
        descriptor: u32,
    },
    /// `path` is the address of the name that it was given.
    Open {
        path: u64,
    },
    /// Any other call that takes a name, such as `stat`.
    Lookup {
        path: u64,
    },
    Flush {
        descriptor: Option<u32>,
    },
    FileLock {
        descriptor: u32,
    },
    Control {
        descriptor: u32,
    },
    Futex {
        is_timed: bool,
    },
    /// `poll`, `select` or `epoll_wait`, which do not say what they watch.
    Poll {
        is_timed: bool,
    },
    Sleep,
    Accept,
    Connect,
    Child,
    Signal,
    /// It sleeps outside any call, which means a page fault.
    Fault,
    Other,
}

/// The calls that are told apart. Some take their arguments in another order than their kin.
#[derive(Clone, Copy)]
enum Name {
    Read,
    Write,
    Open,
    OpenAt,
    Stat,
    StatAt,
    Fsync,
    Sync,
    FileLock,
    Ioctl,
    Futex,
    Poll,
    Ppoll,
    Select,
    EpollWait,
    Sleep,
    Accept,
    Connect,
    Child,
    Signal,
}

/// arch/x86/entry/syscalls/syscall_64.tbl. `restart_syscall` resumes a wait that has a time limit.
#[cfg(target_arch = "x86_64")]
const NUMBERS: &[(Name, &[u64])] = &[
    (Name::Read, &[0, 17, 19, 45, 47, 78, 217, 295, 299, 327]),
    (Name::Write, &[1, 18, 20, 40, 44, 46, 296, 307, 328]),
    (Name::Open, &[2]),
    (Name::OpenAt, &[257, 437]),
    (Name::Stat, &[4, 6, 21, 82, 83, 87, 89, 137]),
    (Name::StatAt, &[258, 262, 263, 264, 267, 269, 316, 332, 439]),
    (Name::Fsync, &[3, 74, 75, 77, 277, 285, 306]),
    (Name::Sync, &[26, 162]),
    (Name::FileLock, &[72, 73]),
    (Name::Ioctl, &[16]),
    (Name::Futex, &[202]),
    (Name::Poll, &[7]),
    (Name::Ppoll, &[271]),
    (Name::Select, &[23, 270]),
    (Name::EpollWait, &[232, 281]),
    (Name::Sleep, &[35, 219, 230]),
    (Name::Accept, &[43, 288]),
    (Name::Connect, &[42]),
    (Name::Child, &[61, 247]),
    (Name::Signal, &[34, 128, 130]),
];

/// include/uapi/asm-generic/unistd.h, which aarch64 and every newer architecture use.
#[cfg(not(target_arch = "x86_64"))]
const NUMBERS: &[(Name, &[u64])] = &[
    (Name::Read, &[61, 63, 65, 67, 69, 207, 212, 243, 286]),
    (Name::Write, &[64, 66, 68, 70, 71, 206, 211, 269, 287]),
    (Name::Open, &[]),
    (Name::OpenAt, &[56, 437]),
    (Name::Stat, &[43]),
    (Name::StatAt, &[34, 35, 38, 48, 78, 79, 276, 291, 439]),
    (Name::Fsync, &[46, 47, 57, 82, 83, 84, 267]),
    (Name::Sync, &[81, 227]),
    (Name::FileLock, &[25, 32]),
    (Name::Ioctl, &[29]),
    (Name::Futex, &[98]),
    (Name::Poll, &[]),
    (Name::Ppoll, &[73]),
    (Name::Select, &[72]),
    (Name::EpollWait, &[22]),
    (Name::Sleep, &[101, 115, 128]),
    (Name::Accept, &[202, 242]),
    (Name::Connect, &[203]),
    (Name::Child, &[95, 260]),
    (Name::Signal, &[133, 137]),
];

/// `None` for a thread that is running, or whose program has 32 bits and so other numbers.
pub fn call(line: &[u8]) -> Option<Call> {
    let mut fields = words(line);
    let call_number: i64 = number(fields.next()?)?;
    if call_number < 0 {
        return Some(Call::Fault);
    }
    let values: Vec<u64> = fields.take(8).map(hex).collect::<Option<_>>()?;
    let [first, second, third, fourth, fifth, _, stack_pointer, _] = values[..] else {
        return None;
    };
    if stack_pointer <= u32::MAX.into() {
        return None;
    }
    let Some(&(name, _)) = NUMBERS
        .iter()
        .find(|(_, numbers)| numbers.contains(&(call_number as u64)))
    else {
        return Some(Call::Other);
    };
    let descriptor = first as u32;
    // Waiting for none of no descriptors is how older programs sleep.
    let poll = |count: u64, is_timed| {
        if count as u32 == 0 && is_timed {
            Call::Sleep
        } else {
            Call::Poll { is_timed }
        }
    };
    Some(match name {
        Name::Read => Call::Read { descriptor },
        Name::Write => Call::Write { descriptor },
        Name::Open => Call::Open { path: first },
        Name::OpenAt => Call::Open { path: second },
        Name::Stat => Call::Lookup { path: first },
        Name::StatAt => Call::Lookup { path: second },
        Name::Fsync => Call::Flush {
            descriptor: Some(descriptor),
        },
        Name::Sync => Call::Flush { descriptor: None },
        Name::FileLock => Call::FileLock { descriptor },
        Name::Ioctl => Call::Control { descriptor },
        Name::Futex => Call::Futex {
            is_timed: fourth != 0,
        },
        Name::Poll => poll(second, third as i32 >= 0),
        Name::Ppoll => poll(second, third != 0),
        Name::Select => poll(first, fifth != 0),
        Name::EpollWait => Call::Poll {
            is_timed: fourth as i32 >= 0,
        },
        Name::Sleep => Call::Sleep,
        Name::Accept => Call::Accept,
        Name::Connect => Call::Connect,
        Name::Child => Call::Child,
        Name::Signal => Call::Signal,
    })
}

/// What the kernel function that a thread sleeps in says. More users may read that than the call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    Sleep,
    Futex,
    Poll,
    Pipe,
    /// It opens a named pipe whose other end nobody has open.
    PipeEnd,
    Socket,
    Accept,
    Terminal,
    Child,
    Signal,
    Frozen,
    Storage,
}

/// The names vary by release, so each is a part that all have in common.
const CHANNELS: [(Channel, &[&str]); 12] = [
    (Channel::Sleep, &["nanosleep"]),
    (Channel::Futex, &["futex"]),
    (Channel::Poll, &["poll", "do_select"]),
    (Channel::PipeEnd, &["wait_for_partner", "fifo_open"]),
    (Channel::Pipe, &["pipe_"]),
    (Channel::Accept, &["accept"]),
    (
        Channel::Socket,
        &["unix_", "sk_wait", "sk_stream", "skb_wait", "sock_", "tcp_"],
    ),
    (Channel::Terminal, &["tty_"]),
    (Channel::Child, &["do_wait", "kernel_wait"]),
    (
        Channel::Signal,
        &["sigsuspend", "sigtimedwait", "sys_pause"],
    ),
    (Channel::Frozen, &["refrigerator", "freezer"]),
    (
        Channel::Storage,
        &[
            "folio_",
            "_page",
            "io_schedule",
            "request_wait_answer",
            "fuse_",
            "rpc_",
            "nfs",
            "ptlrpc",
            "ceph",
            "jbd2",
        ],
    ),
];

/// `None` for a name that says nothing, and for the `0` of a thread that runs or is another's.
pub fn channel(name: &[u8]) -> Option<Channel> {
    let name = str::from_utf8(name).ok()?;
    let (channel, _) = CHANNELS
        .iter()
        .find(|(_, parts)| parts.iter().any(|part| name.contains(part)))?;
    Some(*channel)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_arch = "x86_64")]
    #[test]
    fn a_time_limit_is_told_from_none() {
        let call =
            |start: &str| call(format!("{start} 0x0 0x7ffd00000000 0x7f0000000000\n").as_bytes());
        assert_eq!(
            call("202 0x55 0x189 0x0 0x0 0x0"),
            Some(Call::Futex { is_timed: false })
        );
        assert_eq!(
            call("202 0x55 0x189 0x0 0x7f00 0x0"),
            Some(Call::Futex { is_timed: true })
        );
        assert_eq!(
            call("7 0x55 0x1 0xffffffff 0x0 0x0"),
            Some(Call::Poll { is_timed: false })
        );
        assert_eq!(
            call("7 0x55 0x1 0x1388 0x0 0x0"),
            Some(Call::Poll { is_timed: true })
        );
        assert_eq!(call("270 0x0 0x0 0x0 0x0 0x7f00"), Some(Call::Sleep));
    }

    #[test]
    fn a_running_thread_and_a_program_of_32_bits_have_no_call() {
        assert_eq!(call(b"running\n"), None);
        assert_eq!(
            call(b"7 0x1 0x2 0x3 0x4 0x5 0x6 0xffd00000 0xf7000000\n"),
            None
        );
        assert_eq!(call(b"-1 0x7ffd00000000 0x400000\n"), Some(Call::Fault));
    }

    #[test]
    fn survives_mutation() {
        let valid = [
            "202 0x55 0x189 0x0 0x0 0x0 0x0 0x7ffd00000000 0x7f0000000000",
            "futex_wait_queue",
        ];
        crate::fuzz::check(&valid, |bytes| (call(bytes), channel(bytes)));
    }
}
