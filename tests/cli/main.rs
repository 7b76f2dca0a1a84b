//! The real binary on fake roots. These tests need neither root nor a GPU.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod bad_input;
mod boxes;
mod devices;
mod docs;
mod listing;
mod live;
mod nvidia;
mod owners;
mod rates;
mod servers;
mod usage;
