//! From arguments to [`Settings`].

use super::commands::{COMMANDS, subcommands};
use super::flags::Flag;
use super::generate::{self, Generator};
use super::settings::Format;
use super::typed::{Parsed, Typed};
use super::{Command, Settings, flags};
use crate::text::{clean_name, closest};
use crate::units::parse_duration;
use crate::view::prometheus::MetricDetail;
use lexopt::{Arg, Parser};
use std::ffi::{OsStr, OsString};

/// A mistake on the command line.
pub struct UsageError {
    pub command: Command,
    pub message: String,
}

/// A flag as it was found among the arguments.
struct GivenFlag {
    /// With its dashes.
    name: String,
    /// Empty if there was none.
    value: OsString,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Settings, UsageError> {
    let mut settings = Settings::default();
    let Err(message) = fill_settings(&arguments, &mut settings) else {
        return Ok(settings);
    };
    let mut command = settings.command;
    // A plugin must exit with its own status even when the mistake comes before its name.
    if command == Command::Snapshot {
        command = arguments
            .iter()
            .find_map(|argument| Command::named(argument.to_str()?))
            .unwrap_or_default();
    }
    Err(UsageError { command, message })
}

/// Flags may come before the command, and what they mean depends on it. So they are applied only
/// after all arguments have been read.
fn fill_settings(arguments: &[OsString], settings: &mut Settings) -> Parsed<()> {
    for flag in split(arguments, settings)? {
        apply(flag, settings)?;
    }
    if settings.help || settings.version {
        return Ok(());
    }
    check_operands(settings)?;
    check_command_to_run(arguments, settings)?;
    settings.choose_format_by_name();
    match conflict(settings) {
        Some(message) => Err(message.into()),
        None => Ok(()),
    }
}

/// An argument as it may be quoted in a message.
fn shown(typed: &OsStr) -> String {
    clean_name(typed.as_encoded_bytes())
}

/// Puts the command and its operands into `settings`, and returns the flags with their values.
fn split(arguments: &[OsString], settings: &mut Settings) -> Parsed<Vec<GivenFlag>> {
    let mut parser = Parser::from_args(arguments.iter().cloned());
    let mut given = Vec::new();
    while let Some(argument) = parser
        .next()
        .map_err(|error| clean_name(error.to_string()))?
    {
        let name = match argument {
            Arg::Short(letter) => format!("-{letter}"),
            Arg::Long(name) => format!("--{name}"),
            Arg::Value(word) => {
                take_word(word, &mut parser, settings)?;
                continue;
            }
        };
        let name = unabbreviated(name, settings.command);
        let Some(flag) = flags::all().find(|flag| flag.is_spelled(&name)) else {
            return Err(unknown_flag(&name, settings.command));
        };
        let Some(value) = take_value(&mut parser, flag, settings.command) else {
            let value_name = flag.value().unwrap_or_default();
            return Err(format!("{name} needs a value: {value_name}"));
        };
        given.push(GivenFlag { name, value });
    }
    Ok(given)
}

/// A word that is no flag is the command, or an operand once the command is known.
fn take_word(word: OsString, parser: &mut Parser, settings: &mut Settings) -> Parsed<()> {
    if settings.command != Command::Snapshot {
        settings.operands.push(word);
        // That was the program to record, and all options after it are that program's own.
        if settings.command == Command::Record
            && let Ok(rest) = parser.raw_args()
        {
            settings.operands.extend(rest);
        }
    } else if word == "help" {
        settings.help = true;
    } else {
        settings.command = command_named(&shown(&word))?;
    }
    Ok(())
}

fn command_named(name: &str) -> Parsed<Command> {
    Command::named(name).ok_or_else(|| {
        let suggestion =
            our_word_for(name).or(closest(name, subcommands().map(|about| about.name)));
        format!("unknown command '{name}'{}", hint(suggestion))
    })
}

/// For those who type what another monitor has taught them.
fn our_word_for(theirs: &str) -> Option<&'static str> {
    Some(match theirs {
        "top" | "watch" | "live" | "monitor" | "dmon" | "pmon" | "-l" | "--loop" | "--watch"
        | "--interval" => "gpuwho -r",
        "list" | "-L" | "--list-gpus" | "--query-gpu" => "gpuwho gpus",
        "--query-compute-apps" => "gpuwho ps",
        "-i" | "--id" => "--gpu",
        "-u" => "--user",
        "-p" => "--pid",
        _ => return None,
    })
}

fn hint(suggestion: Option<&str>) -> String {
    suggestion.map_or(String::new(), |name| format!("; did you mean '{name}'?"))
}

/// The monitor that gpuwho replaces took any unique start of its flags, so these still work.
fn unabbreviated(name: String, command: Command) -> String {
    const MAY_BE_ABBREVIATED: [&str; 4] = ["--help", "--refresh", "--json", "--version"];
    let is_exact = flags::all().any(|flag| flag.is_spelled(&name));
    if is_exact || command != Command::Snapshot || name.len() <= "--".len() {
        return name;
    }
    match MAY_BE_ABBREVIATED
        .into_iter()
        .find(|full| full.starts_with(&name))
    {
        Some(full) => full.into(),
        None => name,
    }
}

fn unknown_flag(name: &str, command: Command) -> String {
    // The dashes would make every two names look alike.
    let names = flags::of(command).map(|flag| flag.long().trim_start_matches('-'));
    let suggestion = closest(name.trim_start_matches('-'), names).map(|name| format!("--{name}"));
    format!(
        "unknown option '{}'{}",
        clean_name(name),
        hint(our_word_for(name).or(suggestion.as_deref()))
    )
}

/// Empty for a flag that takes none, and for an optional value that was left out. `None` if a
/// required value is missing.
fn take_value(parser: &mut Parser, flag: &Flag, command: Command) -> Option<OsString> {
    match flag.value() {
        None => Some(OsString::new()),
        Some(name) if name.starts_with('[') => {
            Some(take_optional_value(parser, command).unwrap_or_default())
        }
        Some(_) => parser.value().ok(),
    }
}

/// Either joined to its flag, as in `-r5`, or the next word if that is no command, flag or host.
fn take_optional_value(parser: &mut Parser, command: Command) -> Option<OsString> {
    if let Some(joined) = parser.optional_value() {
        return Some(joined);
    }
    parser.try_raw_args()?.next_if(|word| {
        let word = word.to_string_lossy();
        let is_flag = word.starts_with('-') && word.parse::<f64>().is_err();
        let is_host = command == Command::Hosts && parse_duration(&word).is_none();
        !is_flag && !is_host && Command::named(&word).is_none()
    })
}

fn apply(given: GivenFlag, settings: &mut Settings) -> Parsed<()> {
    let GivenFlag { name, value } = given;
    let flag = flags::of(settings.command)
        .find(|flag| flag.is_spelled(&name))
        .ok_or_else(|| misplaced(&name))?;
    let typed = shown(&value);
    (flag.apply)(settings, Typed::new(value))
        .map_err(|expected| format!("{name} needs {expected}, not '{typed}'"))
}

/// The message for a flag that only other commands take.
fn misplaced(name: &str) -> String {
    let commands: Vec<String> = COMMANDS
        .iter()
        .filter(|about| flags::of(about.command).any(|flag| flag.is_spelled(name)))
        .map(|about| format!("'{}'", about.command.invocation()))
        .collect();
    format!("{name} belongs to {}", commands.join(", "))
}

/// Holds the number of operands against the command's usage, such as `[FILE]` or `NAME...`.
fn check_operands(settings: &Settings) -> Parsed<()> {
    let usage = settings.command.about().operands;
    let most = if usage.is_empty() {
        0
    } else if usage.contains("...") {
        usize::MAX
    } else {
        1
    };
    if let Some(extra) = settings.operands.get(most) {
        return Err(format!("unexpected argument '{}'", shown(extra)));
    }
    let needs_one = !usage.is_empty() && !usage.starts_with('[');
    if needs_one && settings.operands.is_empty() {
        return Err(format!("missing {}", usage.trim_end_matches('.')));
    }
    Ok(())
}

/// `gpus` runs only what follows `--`, so that a stray word, as in `--idle 2`, is never run.
fn check_command_to_run(arguments: &[OsString], settings: &Settings) -> Parsed<()> {
    let after_dashes = arguments.iter().skip_while(|word| *word != "--").skip(1);
    let has_stray_word = after_dashes.count() < settings.operands.len();
    if settings.command == Command::Gpus && has_stray_word {
        let word = shown(&settings.operands[0]);
        return Err(format!(
            "unexpected argument '{word}'; a command to run follows --"
        ));
    }
    Ok(())
}

/// The message for the first flags that do not go together, or that lack another.
fn conflict(settings: &Settings) -> Option<&'static str> {
    let command = settings.command;
    let is_live = settings.interval().is_some();
    let is_prometheus = settings.format == Format::Prometheus;
    let has_page_flags = settings.page != Default::default();
    let to_standard_output = settings.output.as_deref() == Some("-".as_ref());
    let runs_command = command == Command::Gpus && !settings.operands.is_empty();
    let needs_criterion = runs_command || settings.wanted_gpus.is_some() || settings.wait.is_some();
    let shapes_list = settings.format == Format::Json || !settings.columns.is_empty();
    if is_live && settings.sample.is_some() {
        Some("--sample is for one snapshot; a live view has rates already")
    } else if is_live && is_prometheus {
        Some("--prometheus is for one reading; for more, use 'gpuwho serve'")
    } else if settings.command_lines && settings.format != Format::Text {
        Some("command lines can hold keys, so they never go into JSON or metrics")
    } else if settings.is_demo && (is_prometheus || settings.root.is_some()) {
        Some("--demo makes up its machine, so it takes no --root or --prometheus")
    } else if settings.max_size.is_some() && settings.output.is_none() {
        Some("--max-size needs a folder; add -o DIR")
    } else if command == Command::Record && to_standard_output {
        Some("a recording needs a file or a folder, not -")
    } else if settings.kill_stuck.is_some() && settings.operands.is_empty() {
        Some("--kill-stuck ends only a command that gpuwho has started; add -- COMMAND")
    } else if settings.kill_stuck.is_some() && !settings.selection.pids.is_empty() {
        Some("--kill-stuck judges the command alone, so it takes no --pid")
    } else if settings.kill_stuck.is_some() && settings.duration.is_some() {
        Some("--kill-stuck needs the recorder until the command ends, so it takes no --duration")
    } else if settings.is_public && settings.operands.is_empty() {
        Some("--public is for a recording; the metrics are open to all anyway")
    } else if settings.begins && settings.ends {
        Some("choose one of --begin and --end")
    } else if settings.has_two_formats && command == Command::Report {
        Some("choose one of --json, --perfetto and --csv, which -o NAME.csv implies")
    } else if has_page_flags && matches!(settings.format, Format::Csv | Format::Perfetto) {
        Some("that option shapes the page, and an export has none")
    } else if settings.format == Format::Perfetto && settings.by.is_some() {
        Some("a trace has no sums; for those of --by, use --json or --csv")
    } else if has_page_flags && command == Command::Report && settings.output.is_none() {
        Some("that option shapes the page; add -o PAGE.html")
    } else if has_page_flags && command == Command::Serve && settings.operands.is_empty() {
        Some("that option shapes the page; name a recording")
    } else if settings.format == Format::Json && to_standard_output {
        Some("choose one of --json and -o -")
    } else if settings.has_two_formats {
        Some("choose one of --json and --prometheus")
    } else if settings.metric_detail == MetricDetail::Processes
        && command == Command::Snapshot
        && !is_prometheus
    {
        Some("--pid-labels needs --prometheus")
    } else if needs_criterion && !settings.seeks_gpus() {
        Some("say which GPUs will do: add --idle or --min-free SIZE")
    } else if runs_command && shapes_list {
        Some("with a command nothing is listed, so it takes no -o or --json")
    } else if settings.sort.is_some() && settings.by.is_some() {
        Some("--by puts the largest first, so it takes no --sort")
    } else if is_prometheus && settings.by.is_some() {
        Some("--prometheus sums by every owner, so it takes no --by")
    } else {
        None
    }
}

pub fn generator(settings: &Settings) -> Parsed<Generator> {
    let name = &settings.operands[0];
    Typed::new(name.clone())
        .choice(&generate::GENERATORS)
        .map_err(|expected| format!("expected {expected}, not '{}'", shown(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_arguments_give_settings_or_a_message() {
        let valid = [
            "--sample 1 --gpu 0,03:00.0 --by pod --width=80",
            "-r5 -n 2 --root / --json",
            "gpus --idle -n 2 --wait 5m -- a b",
            "ps --user a,0 --job 1 --sort rss",
            "record -o x --max-size 2G -- a b",
        ];
        crate::fuzz::check_text(&valid, |line| {
            parse(line.split(' ').map(OsString::from).collect()).is_ok()
        });
    }

    #[test]
    fn a_spelling_takes_a_value_under_every_command_or_under_none() {
        for flag in flags::all() {
            for other in flags::all() {
                let shares_short = flag.short().is_some() && flag.short() == other.short();
                if shares_short || flag.long() == other.long() {
                    assert_eq!(
                        flag.value().is_some(),
                        other.value().is_some(),
                        "{}",
                        flag.spelling
                    );
                }
            }
        }
        assert!(
            COMMANDS
                .iter()
                .all(|about| about.command.about().name == about.name)
        );
    }
}
