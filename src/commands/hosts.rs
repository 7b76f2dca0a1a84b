//! `gpuwho hosts`: several machines at once.

use super::front::Job;
use super::hosts_live::HostsView;
use super::outcome::{Departure, Failure, INTERRUPTED, Outcome, Status};
use super::{appearance, screen};
use crate::cli::{Format, Settings};
use crate::hosts::{Fleet, Schedule, target};
use crate::os::terminal;
use crate::os::worker::Front;
use crate::pipeline::plan::{Plan, next_tick};
use crate::snapshot::remote::RemoteHost;
use crate::view::hosts;
use crate::view::theme::Theme;
use crate::wire::json_writer::Spacing;
use std::time::{Duration, Instant};

/// Logging in and sending gpuwho take their time, and so may a driver that hangs over there.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A machine has not answered, or `--idle` has found nothing.
const INCOMPLETE: Status = 1;

pub fn run(settings: &Settings) -> Outcome {
    let words = Vec::from_iter(
        settings
            .operands
            .iter()
            .map(|word| word.to_string_lossy().into()),
    );
    let targets = target::parse(&words).map_err(Failure::Usage)?;
    let schedule = Schedule {
        interval: settings.interval(),
        timeout: settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
    };
    let mut theme = appearance::theme(settings);
    let mut job = Job::once(settings, &Plan::SNAPSHOT);
    job.timeout = schedule.timeout + schedule.interval.unwrap_or_default() + Duration::from_secs(1);
    if schedule.interval.is_some() {
        Departure::Exit.settle();
    }
    let status = if schedule.interval.is_some()
        && settings.count.is_none()
        && settings.format == Format::Text
        && appearance::is_capable_terminal()
    {
        let mut view = HostsView::new(settings, schedule);
        screen::run(job, &mut |_, front| {
            Ok(view.run(&Fleet::start(&targets, schedule), front))
        })?
    } else {
        // A pipe gets every cause and finding whole.
        if !terminal::stdout_is_terminal() && settings.width.is_none() {
            theme.width = usize::MAX;
        }
        job.run(&mut |_, front| {
            Ok(print_each_time(
                &Fleet::start(&targets, schedule),
                settings,
                theme,
                front,
            ))
        })?
    };
    // Ctrl+C is the ordinary way to end a live view.
    Ok(if status == INTERRUPTED && schedule.interval.is_some() {
        0
    } else {
        status
    })
}

fn print_each_time(fleet: &Fleet, settings: &Settings, theme: Theme, front: &Front) -> Status {
    fleet.await_first_answers();
    let start = Instant::now();
    let mut count = 1;
    loop {
        let status = print(&fleet.hosts(), settings, theme, front);
        match settings
            .interval()
            .filter(|_| settings.count != Some(count))
        {
            Some(interval) if front.wait(next_tick(start, interval)).is_none() => count += 1,
            _ => return status,
        }
    }
}

fn print(all: &[RemoteHost], settings: &Settings, theme: Theme, front: &Front) -> Status {
    let shown = Vec::from_iter(
        hosts::order(all, settings.idle)
            .into_iter()
            .map(|position| &all[position]),
    );
    let is_live = settings.interval().is_some();
    if settings.format == Format::Json {
        let spacing = if is_live {
            Spacing::OneLine
        } else {
            Spacing::Indented
        };
        hosts::json(&shown, spacing, &mut |piece| front.print(piece));
    } else if settings.idle {
        front.print(theme.paint(hosts::free_cards(&shown)));
        for host in all {
            if let Some(trouble) = hosts::trouble_in_words(host) {
                front.complain(format!("{}: {trouble}", host.name));
            }
        }
    } else {
        let table = hosts::table(&shown, theme.layout_width());
        front.print(
            theme.paint([vec![table.heading], table.rows, table.footer].concat())
                + if is_live { "\n" } else { "" },
        );
    }
    let lacks_free_gpu =
        settings.idle && all.iter().flat_map(RemoteHost::free_gpus).next().is_none();
    if lacks_free_gpu {
        front.complain("did not find a free GPU");
    }
    if lacks_free_gpu || all.iter().any(|host| host.current().is_none()) {
        INCOMPLETE
    } else {
        0
    }
}
