//! The command line. One table of commands and one of flags feed parsing, the help, the man page
//! and the completions.

pub mod commands;
mod flags;
mod generate;
pub mod help;
mod parse;
mod settings;
mod typed;

pub use commands::Command;
pub use parse::{UsageError, generator, parse};
pub use settings::{Color, Format, Settings};
pub use typed::columns_named;
