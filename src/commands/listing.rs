//! `gpuwho ps` and `gpuwho gpus`.

use super::front::{self, Job, Next};
use super::outcome::Outcome;
use super::{search, snapshot};
use crate::cli::{Command, Format, Settings, columns_named};
use crate::model::occupants::{self, Occupancy};
use crate::os::terminal;
use crate::os::worker::Front;
use crate::pipeline::caller::Survey;
use crate::pipeline::jobs;
use crate::pipeline::plan::{LogSource, Plan, ProcessScan, Verdicts};
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Gpu;
use crate::view::boxes::unlisted;
use crate::view::columns::{self, ListColumn, ListRow, SystemHolders, order};

/// How the rows are printed.
struct Listing<'a> {
    settings: &'a Settings,
    columns: Vec<ListColumn>,
    with_header: bool,
}

pub fn ps(settings: &Settings) -> Outcome {
    // Into `xargs kill`, any other word would do harm: GPU 0 would mean the whole process group.
    let only_pids =
        settings.holders && settings.columns.is_empty() && !terminal::stdout_is_terminal();
    let default = if only_pids {
        "pid"
    } else if settings.holders {
        columns::HOLDERS_DEFAULT
    } else {
        columns::PS_DEFAULT
    };
    let mut listing = Listing::new(settings, columns::of_processes, default);
    listing.with_header &= !only_pids;
    if settings.command_lines && !only_pids {
        listing.columns.push(ListColumn::CommandLine);
    }
    let plan = Plan {
        processes: if settings.holders {
            ProcessScan::DescriptorsAndMappings
        } else {
            ProcessScan::Descriptors
        },
        with_servers: listing.needs("models"),
        with_command_lines: settings.command_lines,
        rates_over: settings.rates_over(),
        verdicts: listing.verdicts(),
        ..Plan::SNAPSHOT
    };
    let front_pid = std::process::id();
    let folds = terminal::stdout_is_terminal()
        && !settings.all
        && !settings.holders
        && settings.format == Format::Text;
    Job::once(settings, &plan).run(&mut |pipeline, front| {
        let mut snapshot = pipeline.read(&plan)?;
        if pipeline.is_on_this_machine() {
            // The front may have inherited a GPU descriptor from the shell, and is about to end.
            snapshot
                .holders
                .retain(|holder| holder.identity.pid != front_pid);
        }
        if settings.holders && !pipeline.has_live_processes() {
            front.complain(
                "--root is a copy, so these PIDs are not this machine's; do not kill them",
            );
        }
        let mut rows = if settings.holders {
            holder_rows(&snapshot, settings, front)
        } else {
            columns::process_rows(&snapshot, &|process, part| {
                !folds || unlisted::is_listed(&snapshot, process, part)
            })
        };
        if let Some(column) = settings.sort {
            order::sort_rows(&snapshot, &mut rows, column);
        }
        snapshot::complain_of_unmatched(&snapshot, settings, front);
        listing.print(&snapshot, &rows, front);
        if let Some(summary) = unlisted::summary(&snapshot).filter(|_| folds) {
            front.print(summary + "\n");
        }
        if let Some(doubt) = occupants::doubt(&snapshot).filter(|_| settings.in_use) {
            return Err(doubt.into());
        }
        Ok(snapshot::status(&snapshot, front))
    })
}

fn holder_rows<'a>(snapshot: &'a Snapshot, settings: &Settings, front: &Front) -> Vec<ListRow<'a>> {
    let mut holders = Vec::from_iter(&snapshot.holders);
    if settings.in_use {
        holders.retain(|holder| occupants::occupancy(snapshot, holder) == Occupancy::Occupies);
        for spared in holders.extract_if(.., |holder| holder.identity.is_desktop && !settings.all) {
            let process = spared.identity.mention();
            front.complain(format!(
                "left out {process}, which runs a desktop; --all lists it"
            ));
        }
    } else if let Some(warning) = occupants::warning(snapshot) {
        front.complain(warning);
    }
    let system = if settings.all {
        SystemHolders::Shown
    } else {
        SystemHolders::Hidden
    };
    columns::holder_rows(snapshot, &holders, system)
}

pub fn gpus(settings: &Settings) -> Outcome {
    let listing = Listing::new(settings, columns::of_gpus, columns::GPUS_DEFAULT);
    let print = |snapshot: &Snapshot, gpus: &[&Gpu], front: &Front| {
        let rows = Vec::from_iter(gpus.iter().copied().map(ListRow::Gpu));
        let has_holds = gpus.iter().any(|gpu| !gpu.holds.is_empty());
        if has_holds && settings.columns.is_empty() {
            let columns = format!("{},taken_by", columns::GPUS_DEFAULT);
            Listing::new(settings, columns::of_gpus, &columns).print(snapshot, &rows, front);
        } else {
            listing.print(snapshot, &rows, front);
        }
    };
    if settings.seeks_gpus() {
        let print =
            |survey: &Survey, gpus: &[&Gpu], front: &Front| print(&survey.snapshot, gpus, front);
        return search::run(settings, &print, &mut |bytes| {
            Next::unless_failed(front::print(&bytes))
        });
    }
    let mut plan = search::plan_with_health(settings);
    plan.verdicts = listing.verdicts();
    if !listing.needs("health") {
        plan.checks = None;
        plan.log = LogSource::None;
        if !listing.needs("users") && !listing.needs("allocated_to") {
            plan.processes = ProcessScan::Skip;
        }
    }
    Job::once(settings, &plan).run(&mut |pipeline, front| {
        let snapshot = pipeline.read(&plan)?;
        print(&snapshot, &Vec::from_iter(snapshot.accelerators()), front);
        Ok(snapshot::status(&snapshot, front))
    })
}

impl<'a> Listing<'a> {
    /// Without `-o`, text has the `default` columns of `table`, and JSON has everything.
    fn new(settings: &'a Settings, table: fn() -> Vec<ListColumn>, default: &str) -> Listing<'a> {
        let columns = match settings.format {
            _ if !settings.columns.is_empty() => settings.columns.clone(),
            Format::Json if settings.command == Command::Gpus => columns::whole_device(),
            Format::Json => table(),
            _ => columns_named(&table(), default).unwrap_or_default(),
        };
        Listing {
            settings,
            columns,
            with_header: !settings.no_header,
        }
    }

    /// Whether the column is printed or sorted by.
    fn needs(&self, name: &str) -> bool {
        let mut columns = self.columns.iter().chain(&self.settings.sort);
        columns.any(|column| column.is_named(name))
    }

    /// A verdict takes seconds, so jobs are watched only for a column that the user has named.
    fn verdicts(&self) -> Verdicts {
        let mut named = self.settings.columns.iter().chain(&self.settings.sort);
        match named.any(|column| column.is_named("progress")) {
            true => Verdicts::Over(self.settings.sample.unwrap_or(jobs::USUAL_WATCH)),
            false => Verdicts::None,
        }
    }

    /// Columns have no place for findings, so those that explain a gap go to standard error.
    fn print(&self, snapshot: &Snapshot, rows: &[ListRow<'_>], front: &Front) {
        let is_of_gpus = self.settings.command == Command::Gpus;
        if self.settings.format == Format::Json {
            let name = if is_of_gpus { "devices" } else { "processes" };
            front.print(columns::render_json(snapshot, name, &self.columns, rows));
        } else if snapshot.absence.is_none() {
            let options = columns::Options {
                with_header: self.with_header && !(is_of_gpus && rows.is_empty()),
                in_bytes: self.settings.bytes,
            };
            front.print(columns::render(snapshot, &self.columns, rows, options));
        }
        for finding in &snapshot.findings {
            if finding.explains_gaps() && snapshot.absence.is_none() {
                front.complain(&finding.message);
            }
        }
    }
}
