//! gpuwho: who is using my GPUs, and is anything wrong?
#![deny(unsafe_code)]

#[cfg(test)]
mod fuzz;
mod os;
mod text;
mod time;
mod units;

fn main() {}
