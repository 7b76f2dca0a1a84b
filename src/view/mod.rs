//! A snapshot as text, in each of the output formats. Nothing here reads the system.

pub mod boxes;
pub mod columns;
pub mod json;
pub mod line;
mod table;
pub mod theme;
