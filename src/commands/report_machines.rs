//! `gpuwho report` on the recordings of several machines. They are read one after another, so that
//! only one run is in memory, and only the rows of `--by` are summed.

use super::appearance;
use super::outcome::Failure;
use super::report::{self, Printer, ReadRun, Target};
use crate::cli::{Format, Settings};
use crate::os::terminal;
use crate::recording::listing::Recordings;
use crate::report::summary::Summary;
use crate::report::usage::Usage;
use crate::report::{json, text};
use crate::view::json::preamble;
use crate::wire::json_writer::{Spacing, Writer};

/// What is left of all machines once each has been shown.
struct Sum {
    usage: Option<Usage>,
    /// Why a machine is not in it, such as that the chosen user never ran there.
    left_out: Vec<String>,
}

pub fn run(
    settings: &Settings,
    input: &Recordings,
    machines: &[String],
    target: Target<'_>,
) -> Result<(), Failure> {
    let by = report::grouping(settings);
    let read_each = |show: &mut dyn FnMut(&str, ReadRun)| {
        let mut sum = Sum {
            usage: by.map(Usage::empty),
            left_out: Vec::new(),
        };
        for machine in machines {
            match ReadRun::of(
                Recordings {
                    machine: Some(machine.clone()),
                    ..input.clone()
                },
                settings,
            ) {
                Ok(read) => {
                    if let Some(usage) = &mut sum.usage {
                        usage.add(machine, Usage::of(&read.run, usage.kind));
                    }
                    show(machine, read);
                }
                Err(problem) => sum.left_out.push(format!("Left out: {problem}.")),
            }
        }
        if sum.left_out.len() == machines.len() {
            return Err(format!(
                "no machine is left to report on.\n{}",
                sum.left_out.join("\n")
            ));
        }
        sum.left_out.extend(input.notes_on_empty_folders());
        Ok(sum)
    };
    let mut printer = Printer::default();
    match settings.format {
        Format::Csv => {
            let sum = read_each(&mut |machine, read| {
                read.run
                    .notes
                    .iter()
                    .for_each(|note| terminal::complain(&format!("{machine}: {note}")))
            })?;
            sum.left_out
                .iter()
                .for_each(|note| terminal::complain(note));
            sum.usage
                .map_or(Ok(()), |usage| report::write_usage(&usage, target))
        }
        Format::Json => {
            let mut out = Writer::new(Spacing::Indented);
            let mut outcome = Err(String::new());
            out.object_with(|out| {
                preamble(out);
                out.begin_field("machines");
                out.array_with(|out| {
                    outcome = read_each(&mut |_, read| {
                        out.begin_item();
                        read.write_json(out, by, &mut printer);
                    })
                });
                if let Ok(sum) = &outcome {
                    json::write_sum(out, sum.usage.as_ref(), &sum.left_out);
                }
            });
            outcome?;
            printer.finish(&(out.take_text() + "\n"))
        }
        _ => {
            let options = text::Options {
                theme: appearance::theme(settings),
                by,
                all: settings.all,
            };
            let sum = read_each(&mut |_, read| {
                let summary = Summary::of(&read.run);
                printer.add(&match by {
                    Some(_) if !settings.all => text::render_heading(&summary, options.theme),
                    _ => text::render(summary, options) + "\n",
                });
            })?;
            printer.finish(&text::render_sum(
                sum.usage.as_ref(),
                &sum.left_out,
                options.theme,
            ))
        }
    }
}
