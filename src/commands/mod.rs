//! One short file a command. Each makes a plan, has the pipeline carry it out, and picks a view.

mod appearance;
mod audience;
mod capture;
mod check;
mod doctor;
mod export;
mod front;
mod hosts;
mod hosts_live;
mod launch;
mod listing;
mod live;
mod live_input;
mod mark;
mod outcome;
mod record;
mod record_listener;
mod report;
mod report_machines;
mod screen;
mod search;
mod serve;
mod snapshot;
mod supervisor;
mod why;

use crate::cli::{self, Command, Settings, UsageError, help};
use crate::os::files::IfExists;
use crate::os::signals::{self, Signal};
use crate::os::terminal;
use outcome::{Departure, Failure, Outcome, Status};
use std::ffi::OsString;

pub fn run(arguments: Vec<OsString>) -> Status {
    let status = match cli::parse(arguments) {
        Ok(settings) => {
            dispatch(&settings).unwrap_or_else(|failure| fail(settings.command, failure))
        }
        Err(UsageError { command, message }) => fail(command, Failure::Usage(message)),
    };
    Departure::carry_out();
    status
}

fn fail(command: Command, failure: Failure) -> Status {
    if matches!(failure, Failure::ReaderLeft) && !signals::was_ignored(Signal::PIPE) {
        Departure::DieBy(Signal::PIPE).settle();
    }
    let status = failure.status(command);
    if let Some(message) = failure.message(command) {
        if command == Command::Check {
            check::print_unknown(&message);
        }
        terminal::complain(&message);
    }
    status
}

fn dispatch(settings: &Settings) -> Outcome {
    let print = |text: String| front::print(text.as_bytes()).map(|()| 0);
    match settings.command {
        command if settings.help => print(help::text(command)),
        _ if settings.version => print(help::version()),
        Command::Snapshot => match settings.interval() {
            Some(interval) => live::run(settings, interval),
            None => snapshot::run(settings),
        },
        Command::Ps => listing::ps(settings),
        Command::Gpus if !settings.operands.is_empty() => launch::run(settings),
        Command::Gpus => listing::gpus(settings),
        Command::Why => why::run(settings),
        Command::Hosts => hosts::run(settings),
        Command::Doctor => doctor::run(settings),
        Command::Check => check::run(settings),
        Command::Capture => capture::run(settings),
        Command::Record => record::run(settings),
        Command::Mark => mark::run(settings),
        Command::Report => report::run(settings),
        Command::Serve => serve::run(settings),
        Command::Generate => {
            let generate = cli::generator(settings).map_err(Failure::Usage)?;
            print(generate())
        }
    }
}

fn if_output_exists(settings: &Settings) -> IfExists {
    if settings.force {
        IfExists::Replace
    } else {
        IfExists::Fail
    }
}
