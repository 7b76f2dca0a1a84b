//! Signals as bytes on a pipe, so that the front handles them in its ordinary loop.

use rustix::event::Timespec;
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::pipe::{PipeFlags, pipe_with};
pub use rustix::process::Signal;
use rustix::process::{self, DumpableBehavior};
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};
use std::time::Duration;

/// The signals that ask a program to end.
pub const ENDING: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

/// Those whose default action is to stop a process.
pub const STOPPING: [Signal; 4] = [Signal::STOP, Signal::TSTP, Signal::TTIN, Signal::TTOU];
/// When the kernel sends one of these, returning from the handler would only repeat the fault.
const FAULTS: [Signal; 6] = [
    Signal::SEGV,
    Signal::BUS,
    Signal::ILL,
    Signal::FPE,
    Signal::TRAP,
    Signal::SYS,
];
const HIGHEST: c_int = 64;

const DEFAULT: usize = 0;
const IGNORE: usize = 1;
const SIG_BLOCK: c_int = 0;
const SIG_UNBLOCK: c_int = 1;
const SIG_SETMASK: c_int = 2;
const SA_SIGINFO: c_int = 4;

/// `sigset_t`. Signal N is bit N - 1.
type SignalSet = [u64; 16];

/// `struct sigaction` of musl and glibc on x86_64 and aarch64.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    mask: SignalSet,
    flags: c_int,
    restorer: usize,
}

unsafe extern "C" {
    safe fn __libc_current_sigrtmin() -> c_int;
    fn _exit(status: c_int) -> !;
    fn sigaction(signal: c_int, action: *const Action, old: *mut Action) -> c_int;
    fn sigprocmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sigtimedwait(set: *const SignalSet, info: *mut Info, timeout: *const Timespec) -> c_int;
}

static PIPE: AtomicI32 = AtomicI32::new(-1);
/// The number of the first signal that has asked gpuwho to end, or 0.
static ASKED_TO_END: AtomicI32 = AtomicI32::new(0);
/// How many signals have been written to the pipe, and how many have been read from it.
static CAUGHT: AtomicU64 = AtomicU64::new(0);
static TAKEN: AtomicU64 = AtomicU64::new(0);
/// The signals whose handling gpuwho has changed, and those of them that were ignored before.
static CHANGED: AtomicU64 = AtomicU64::new(0);
static IGNORED_AT_START: AtomicU64 = AtomicU64::new(0);
/// Set when gpuwho first changes the mask.
static BLOCKED_AT_START: OnceLock<u64> = OnceLock::new();
/// The path that was last given to [`remove_if_ended`].
static UNFINISHED_FILE: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());

/// Real-time signals have no names, but a command may use them.
pub fn numbered(number: c_int) -> Option<Signal> {
    // The C library keeps the first few real-time signals for its threads.
    let is_usable =
        (1..32).contains(&number) || (__libc_current_sigrtmin()..=HIGHEST).contains(&number);
    // SAFETY: the number is a signal's, and not one that the C library reserves.
    is_usable.then(|| unsafe { Signal::from_raw_unchecked(number) })
}

/// Every signal that a program can catch. The C library keeps 32 and 33 for its threads.
pub fn catchable() -> Vec<Signal> {
    let mut signals = Vec::from_iter((1..=HIGHEST).filter_map(numbered));
    signals.retain(|signal| ![Signal::KILL, Signal::STOP].contains(signal));
    signals
}

/// Its place in the first word of a [`SignalSet`].
fn bit(signal: Signal) -> u64 {
    1 << (signal.as_raw() - 1)
}

fn set_of(bits: u64) -> SignalSet {
    let mut set = SignalSet::default();
    set[0] = bits;
    set
}

/// `siginfo_t` on 64-bit machines.
#[repr(C)]
#[derive(Default)]
pub(super) struct Info {
    number: c_int,
    errno: c_int,
    code: c_int,
    padding: c_int,
    /// The sender, or the child that `waitid` reports.
    pub pid: c_int,
    rest: [c_int; 27],
}

impl Info {
    fn sender(&self) -> Sender {
        if self.code > 0 { KERNEL } else { self.pid }
    }
}

/// A PID, which is 0 for a process outside this PID namespace, or [`KERNEL`].
pub type Sender = i32;
/// It sends the terminal's signals too.
pub const KERNEL: Sender = -1;

extern "C" fn on_signal(number: c_int, info: *const Info, _context: usize) {
    let Some(signal) = numbered(number) else {
        return;
    };
    // SAFETY: the kernel passes a `siginfo_t`.
    let sender = unsafe { &*info }.sender();
    if sender == KERNEL && FAULTS.contains(&signal) {
        return restore_default(signal);
    }
    if ENDING.contains(&signal) {
        let _ = ASKED_TO_END.compare_exchange(0, number, Relaxed, Relaxed);
    }
    // SAFETY: the pipe is never closed.
    let pipe = unsafe { BorrowedFd::borrow_raw(PIPE.load(Relaxed)) };
    let mut record = [number as u8; 5];
    record[1..].copy_from_slice(&sender.to_le_bytes());
    if rustix::io::write(pipe, &record).is_ok() {
        CAUGHT.fetch_add(1, Relaxed);
    }
}

extern "C" fn remove_and_end(number: c_int) {
    // SAFETY: the path is stored before this handler is installed, and is never freed.
    let path = unsafe { CStr::from_ptr(UNFINISHED_FILE.load(Relaxed)) };
    let _ = rustix::fs::unlink(path);
    if let Some(signal) = numbered(number) {
        die_by(signal);
        // SAFETY: it ends the process, and may be called in a handler.
        unsafe { _exit(exit_status(signal).into()) };
    }
}

/// Deletes the file at `path`, if there is one, when a user or a batch system ends gpuwho.
/// A signal that is caught or ignored stays so.
pub fn remove_if_ended(path: CString) {
    let _blocked = block_all();
    UNFINISHED_FILE.store(path.into_raw(), Relaxed);
    for signal in
        ENDING
            .into_iter()
            .chain([Signal::USR1, Signal::USR2, Signal::XCPU, Signal::ALARM])
    {
        let before = install(signal, remove_and_end as *const () as usize);
        if before != DEFAULT {
            install(signal, before);
        }
    }
}

/// Returns the previous handler. There is no `SA_RESTART`, so a signal ends a blocked write.
fn install(signal: Signal, handler: usize) -> usize {
    let mut old = Action::default();
    // SAFETY: both pointers are valid, and the handlers make only async-signal-safe calls.
    unsafe {
        sigaction(
            signal.as_raw(),
            &Action {
                handler,
                // Handlers that nest would note their signals in reverse order.
                mask: set_of(u64::MAX),
                flags: SA_SIGINFO,
                ..Action::default()
            },
            &mut old,
        )
    };
    let is_first_change = CHANGED.fetch_or(bit(signal), Relaxed) & bit(signal) == 0;
    if is_first_change && old.handler == IGNORE {
        IGNORED_AT_START.fetch_or(bit(signal), Relaxed);
    }
    old.handler
}

/// Puts every signal back as gpuwho found it, for a program that takes over this process.
pub fn restore_inherited() {
    for signal in (1..=HIGHEST).filter_map(numbered) {
        if was_ignored(signal) {
            ignore(signal);
        } else if CHANGED.load(Relaxed) & bit(signal) != 0 {
            restore_default(signal);
        }
    }
    if let Some(&blocked) = BLOCKED_AT_START.get() {
        change_mask(SIG_SETMASK, blocked);
    }
}

/// Whether whoever started gpuwho had it ignored. Ask only about a signal that gpuwho handles.
pub fn was_ignored(signal: Signal) -> bool {
    IGNORED_AT_START.load(Relaxed) & bit(signal) != 0
}

pub fn was_blocked(signal: Signal) -> bool {
    BLOCKED_AT_START.get().unwrap_or(&0) & bit(signal) != 0
}

/// Returns the signals that were blocked before.
fn change_mask(how: c_int, bits: u64) -> u64 {
    let mut old = SignalSet::default();
    // SAFETY: both sets are valid.
    unsafe { sigprocmask(how, &set_of(bits), &mut old) };
    BLOCKED_AT_START.get_or_init(|| old[0]);
    old[0]
}

/// Signals wait while this exists.
pub struct Blocked {
    before: u64,
}

pub fn block_all() -> Blocked {
    Blocked {
        before: change_mask(SIG_BLOCK, u64::MAX),
    }
}

impl Blocked {
    /// Takes `signal` if it is waiting, or comes within `time`.
    pub fn take(&self, signal: Signal, time: Duration) -> Option<Sender> {
        let mut info = Info::default();
        let timeout = Timespec::try_from(time).ok()?;
        // SAFETY: all three pointers are valid.
        let taken = unsafe { sigtimedwait(&set_of(bit(signal)), &mut info, &timeout) };
        (taken > 0).then(|| info.sender())
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        change_mask(SIG_SETMASK, self.before);
    }
}

pub fn ignore(signal: Signal) {
    install(signal, IGNORE);
}

/// Undoes what a parent may have left of SIGCHLD. While it is ignored, a child's exit status is
/// thrown away; while it is blocked, nothing wakes the front when a child ends.
pub fn reset_child_signal() {
    install(Signal::CHILD, DEFAULT);
    change_mask(SIG_UNBLOCK, bit(Signal::CHILD));
}

pub fn restore_default(signal: Signal) {
    install(signal, DEFAULT);
}

/// The first of the [`ENDING`] signals that was caught.
pub fn ending_signal() -> Option<Signal> {
    numbered(ASKED_TO_END.load(Relaxed))
}

pub fn asked_to_end() -> bool {
    ending_signal().is_some()
}

/// How many signals have been caught so far.
pub fn caught_count() -> u64 {
    CAUGHT.load(Relaxed)
}

/// Whether a signal has been caught that the front's loop has not yet seen.
pub fn are_waiting() -> bool {
    TAKEN.load(Relaxed) < caught_count()
}

/// The exit status that stands for a signal.
pub fn exit_status(signal: Signal) -> u8 {
    128 + signal.as_raw() as u8
}

/// A signal that has arrived, and who sent it.
#[derive(Clone, Copy)]
pub struct Caught {
    pub signal: Signal,
    pub sender: Sender,
    /// How many were caught before it.
    pub position: u64,
}

/// Neither end of the pipe is ever closed: a handler that wrote to a pipe without a reader would
/// raise SIGPIPE, and so call itself for ever.
pub struct Signals(ManuallyDrop<OwnedFd>);

impl Signals {
    /// Catches the [`ENDING`] signals and `others`. Under `nohup`, a hangup stays ignored unless it
    /// is one of `others`.
    pub fn catch(others: &[Signal]) -> rustix::io::Result<Signals> {
        let (read, write) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        PIPE.store(write.as_raw_fd(), Relaxed);
        std::mem::forget(write);
        for signal in ENDING {
            install(signal, on_signal as *const () as usize);
        }
        if was_ignored(Signal::HUP) {
            ignore(Signal::HUP);
        }
        for &signal in others {
            install(signal, on_signal as *const () as usize);
            change_mask(SIG_UNBLOCK, bit(signal));
        }
        Ok(Signals(ManuallyDrop::new(read)))
    }

    pub fn take(&self) -> Option<Caught> {
        let mut record = [0; 5];
        rustix::io::read(self, &mut record).ok()?;
        let [number, sender @ ..] = record;
        Some(Caught {
            position: TAKEN.fetch_add(1, Relaxed),
            signal: numbered(number.into())?,
            sender: Sender::from_le_bytes(sender),
        })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Stops this process by one of the [`STOPPING`] signals, and returns when it is continued.
pub fn suspend(signal: Signal) {
    let handler = install(signal, DEFAULT);
    let _ = process::kill_process(process::getpid(), signal);
    install(signal, handler);
}

/// Returns only in the first process of a PID namespace, which cannot signal itself.
pub fn die_by(signal: Signal) {
    // A core dump of gpuwho would replace that of the command whose end it repeats.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    restore_default(signal);
    change_mask(SIG_UNBLOCK, bit(signal));
    let _ = process::kill_process(process::getpid(), signal);
}
