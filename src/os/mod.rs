//! Everything that touches the system, and all `unsafe` code. Nothing here knows about GPUs.
#![allow(unsafe_code)]

mod allocator;
pub mod ancestor;
mod byte_locks;
pub mod child;
pub mod clock;
mod descriptors;
pub mod device_calls;
pub mod device_file;
pub mod dialogue;
pub mod entry;
pub mod files;
#[cfg(test)]
pub mod heap;
pub mod holds;
pub mod hook;
pub mod journal;
pub mod lanes;
pub mod lines;
pub mod memory;
pub mod messages;
pub mod network;

mod hang_markers;
#[cfg(all(target_env = "musl", not(debug_assertions)))]
mod no_unwinder;
pub mod passing;
pub mod polled;
pub mod process_handle;
pub mod program;
mod read_error;
pub mod reader;
pub mod root;
pub mod screen;
pub mod signal_probe;
pub mod signals;
mod stall;
pub mod streams;
pub mod terminal;
pub mod worker;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!(
    "gpuwho runs only on 64-bit Linux: the kernel's structures in `os` have that layout"
);

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the whole process, so a poisoned lock needs no handling.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that nobody waits for.
pub fn spawn(work: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}

pub fn fill_randomly(bytes: &mut [u8]) -> rustix::io::Result<()> {
    rustix::rand::getrandom(bytes, rustix::rand::GetRandomFlags::empty()).map(drop)
}

pub fn is_superuser() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

pub fn usable_cores() -> usize {
    rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize)
}

/// How many descriptors may stay open, beside those that a reading needs for a moment. It first
/// raises this process's limit as far as `wanted` calls for and the hard limit allows.
pub fn spare_descriptors(wanted: usize) -> usize {
    use rustix::process::{Resource, getrlimit, setrlimit};
    const FOR_READING: u64 = 48;
    let needed = wanted as u64 + FOR_READING;
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < needed) {
        limit.current = Some(needed.min(limit.maximum.unwrap_or(needed)));
        let _ = setrlimit(Resource::Nofile, limit);
    }
    let current = getrlimit(Resource::Nofile).current.unwrap_or(needed);
    current.min(needed).saturating_sub(FOR_READING) as usize
}

/// An error's text without Rust's `(os error N)`.
pub fn reason(error: impl Into<std::io::Error>) -> String {
    let text = error.into().to_string();
    text.split(" (os error").next().unwrap_or(&text).to_string()
}
