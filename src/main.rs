//! gpuwho: who is using my GPUs, and is anything wrong?
#![deny(unsafe_code)]
#![cfg_attr(not(test), no_main)]

mod cli;
mod collect;
mod commands;
#[cfg(test)]
mod fuzz;
mod hosts;
mod kernel;
mod model;
mod os;
mod pipeline;
mod recording;
mod report;
mod servers;
mod snapshot;
mod text;
mod time;
mod units;
mod view;
mod wire;

os::entry::define_main!(commands::run);
