//! The table of flags.

mod common;
mod drawing;
mod reading;
mod recording;

use super::typed::{Parsed, Typed};
use super::{Command, Settings};

/// In the order of the help.
pub fn all() -> impl Iterator<Item = &'static Flag> + Clone {
    [
        reading::FLAGS,
        recording::FLAGS,
        common::FLAGS,
        drawing::FLAGS,
    ]
    .into_iter()
    .flatten()
}

pub fn of(command: Command) -> impl Iterator<Item = &'static Flag> + Clone {
    all().filter(move |flag| flag.suits(command))
}

/// Whether the help has it in a list of its own, at the end.
pub fn shapes_the_page(flag: &Flag) -> bool {
    drawing::FLAGS
        .iter()
        .any(|drawing| std::ptr::eq(drawing, flag))
}

/// One row of the table of flags.
pub struct Flag {
    /// As the help shows it: `-r, --refresh [SECONDS]`. A value with `|` lists its choices.
    pub spelling: &'static str,
    /// The commands that take it. An empty list stands for all of them.
    commands: &'static [Command],
    pub help: &'static str,
    pub apply: fn(&mut Settings, Typed) -> Parsed<()>,
}

impl Flag {
    pub fn long(&self) -> &'static str {
        self.spelling
            .split(' ')
            .find(|word| word.starts_with("--"))
            .unwrap_or_default()
    }

    pub fn short(&self) -> Option<&'static str> {
        self.spelling.split_once(", ").map(|(short, _)| short)
    }

    /// The name of its value, in brackets if that may be left out. `None` if it takes none.
    pub fn value(&self) -> Option<&'static str> {
        self.spelling
            .rsplit(' ')
            .next()
            .filter(|word| !word.starts_with('-'))
    }

    pub fn is_spelled(&self, name: &str) -> bool {
        self.long() == name || self.short() == Some(name)
    }

    pub fn suits(&self, command: Command) -> bool {
        self.commands.is_empty() || self.commands.contains(&command)
    }
}

pub const fn flag(
    spelling: &'static str,
    commands: &'static [Command],
    help: &'static str,
    apply: fn(&mut Settings, Typed) -> Parsed<()>,
) -> Flag {
    Flag {
        spelling,
        commands,
        help,
        apply,
    }
}

pub fn set<T>(setting: &mut T, value: impl Into<T>) -> Parsed<()> {
    *setting = value.into();
    Ok(())
}

pub fn add<T>(setting: &mut Vec<T>, values: Vec<T>) -> Parsed<()> {
    setting.extend(values);
    Ok(())
}
