//! gpuwho: who is using my GPUs, and is anything wrong?
#![deny(unsafe_code)]

mod collect;
#[cfg(test)]
mod fuzz;
mod kernel;
mod os;
mod text;
mod time;
mod units;
mod wire;

fn main() {}
