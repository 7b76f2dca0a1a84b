//! `gpuwho record`. The front runs the command and the worker records, so neither can take the
//! other down.

use super::front::{self, FrontEvent, Job, Next, Running};
use super::outcome::{Failure, Outcome};
use super::record_listener::RecordListener;
use super::supervisor::{self, Supervisor};
use super::{launch, mark};
use crate::cli::Settings;
use crate::os::files::{self, IfExists, Replaced};
use crate::os::messages::Request;
use crate::os::signal_probe::SignalProbe;
use crate::os::signals::{self, Signal};
use crate::os::{ancestor, child, clock, hook, terminal};
use crate::pipeline::plan::Plan;
use crate::pipeline::recorder::{self, Recording};
use crate::recording::folder;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_HZ: f64 = 10.0;

pub fn run(settings: &Settings) -> Outcome {
    let target = settings.output.clone().unwrap_or_else(new_name);
    let recording = Recording {
        target: &target,
        if_exists: super::if_output_exists(settings),
        max_size: settings.max_size,
        period: Duration::from_secs_f64(1.0 / settings.hz.unwrap_or(DEFAULT_HZ)),
        duration: settings.duration,
        pids: &settings.selection.pids,
        command: &settings.operands,
        kill_stuck: settings.kill_stuck,
    };
    let mut job = Job::repeated(settings, &Plan::SNAPSHOT, recorder::SEARCH_EVERY);
    job.setup.samples_fast = recording.period < recorder::SEARCH_EVERY;
    job.timeout += recorder::time_to_start(settings.timeout());
    if recording.command.is_empty() {
        without_command(job, &recording)
    } else {
        with_command(job, &recording)
    }
}

/// The PID keeps apart jobs that start together. It also keeps a recorder with `--max-size` from
/// taking the file for one of its own.
fn new_name() -> PathBuf {
    let mut time = clock::unix_seconds();
    loop {
        let ending = format!("-{}.", std::process::id());
        let name = PathBuf::from(folder::name_at(time).replace('.', &ending));
        if name.symlink_metadata().is_err() {
            return name;
        }
        time += 1.0;
    }
}

/// The longest time from the request to stop until the worker has ended.
pub fn time_to_finish(settings: &Settings) -> Duration {
    let for_hook = settings.on_event.as_ref().map(|_| hook::LAST_WAIT);
    let for_watchdog = settings.kill_stuck.map(|_| recorder::watchdog::LONGEST);
    recorder::time_to_finish(settings.timeout())
        + for_hook.unwrap_or_default()
        + for_watchdog.unwrap_or_default()
}

fn start(job: Job<'_>, recording: &Recording<'_>) -> Result<Running, Failure> {
    let settings = job.settings;
    let wants_summary = !recording.command.is_empty() && terminal::stderr_is_terminal();
    job.start(&mut |pipeline, front| {
        // With SIGXFSZ ignored, a limit on file size is an error like a full disk.
        for signal in [Signal::USR1, Signal::USR2, Signal::XFSZ] {
            signals::ignore(signal);
        }
        let mut listener = RecordListener::new(settings, recording.target, front, wants_summary)?;
        let outcome = recorder::record(pipeline, recording, front, &mut listener);
        listener.finish();
        Ok(outcome?)
    })
}

fn without_command(job: Job<'_>, recording: &Recording<'_>) -> Outcome {
    let settings = job.settings;
    start(job, recording)?.run(&mut |event, _| match event {
        FrontEvent::Ready => {
            let name = crate::text::path(recording.target);
            let message = format!("recording to {name}; Ctrl+C ends it");
            match settings.output {
                Some(_) => terminal::hint(&message),
                None => terminal::complain(&message),
            }
            Next::Wait
        }
        FrontEvent::Signal(caught) if signals::ENDING.contains(&caught.signal) => Next::Stop {
            request: Request::Stop,
            timeout: time_to_finish(settings),
            status: signals::exit_status(caught.signal),
        },
        event => front::relay(event),
    })
}

fn with_command(job: Job<'_>, recording: &Recording<'_>) -> Outcome {
    let settings = job.settings;
    let program = &recording.command[0];
    if !child::exists(program) {
        return Ok(launch::cannot_run(program, ErrorKind::NotFound.into()));
    }
    let target = recording.target;
    if target.is_dir() {
        // The worker would refuse too, but then the command would run unrecorded.
        folder::FolderLock::take(target, None)?;
    }
    let replaced = match recording.if_exists {
        IfExists::Replace => Replaced::set_aside(target),
        // This is a mistake on the command line, and the job may be one that has run already.
        IfExists::Fail if target.is_file() => return Err(files::exists_already(target).into()),
        IfExists::Fail => Ok(None),
    };
    let replaced = match replaced {
        Ok(replaced) => replaced,
        Err(message) => return run_unrecorded(settings, message.into()),
    };
    let (mut probe, ends) = SignalProbe::prepare().ok().unzip();
    let line = ancestor::Line::where_needed();
    let caught = signals::catchable();
    let prepare = || {
        // What the group is sent is meant for the command.
        for &signal in caught.iter().filter(|&&signal| signal != Signal::CHILD) {
            signals::ignore(signal);
        }
        if let Some(ends) = &ends {
            ends.start(recording.command.len());
        }
        if let Some(line) = &line {
            line.take_up();
        }
        // Otherwise the front would adopt what a hook leaves behind, and take it for the command's.
        if settings.on_event.is_some() {
            child::adopt_orphans();
        }
    };
    let job = Job {
        keep: &Vec::from_iter(
            ends.iter()
                .flat_map(|ends| ends.descriptors())
                .chain(line.as_ref().map(ancestor::Line::descriptor)),
        ),
        signals: &caught,
        prepare: &prepare,
        ..job
    };
    let running = match start(job, recording) {
        Ok(running) => running,
        Err(failure) => {
            drop(replaced);
            return run_unrecorded(settings, failure);
        }
    };
    child::adopt_orphans();
    drop(ends);
    if let Some(probe) = &mut probe {
        probe.greet();
    }
    Supervisor::new(settings, target, replaced, probe, line).run(running)
}

/// Without a worker there is nothing to supervise, so gpuwho becomes the command.
fn run_unrecorded(settings: &Settings, failure: Failure) -> Outcome {
    terminal::complain(&supervisor::unrecorded_because(failure, settings));
    child::set_variable(mark::VARIABLE, Some("".as_ref()));
    let error = child::replace_self(&settings.operands, &[]);
    Ok(launch::cannot_run(&settings.operands[0], error))
}
