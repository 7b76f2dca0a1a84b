//! Turns a root into a [`sample::Sample`] of raw counters. Start reading at [`collector`].

pub mod access;
mod allocations;
pub mod bus;
pub mod capture;
pub mod collector;
mod departed;
pub mod device;
mod discovery;
pub mod drivers;
pub mod holds;
pub mod host;
pub mod host_load;
mod inventory;
pub mod kernel_log;
pub mod log_forms;
mod names;
mod nodes;
mod pacing;
mod polling;
pub mod process_table;
pub mod processes;
pub mod progress;
pub mod request;
pub mod sample;
mod scan;
pub mod threads;
pub mod tracking;
