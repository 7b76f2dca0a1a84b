//! A snapshot as text, in each of the output formats. Nothing here reads the system.

pub mod boxes;
pub mod columns;
pub mod diagnosis;
pub mod hosts;
pub mod hosts_live;
pub mod json;
pub mod line;
pub mod plugin;
pub mod progress;
pub mod prometheus;
pub mod table;
pub mod theme;
