//! Formats for talking to other programs. Nothing here knows about GPUs.

pub mod json_reader;
pub mod json_writer;
