//! The table of commands.

/// A subcommand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Command {
    #[default]
    Snapshot,
    Ps,
    Gpus,
    Why,
    Hosts,
    Doctor,
    Check,
    Capture,
    Record,
    Mark,
    Report,
    Serve,
    Generate,
}

/// What help, the man page and the parser know about a command.
pub struct CommandInfo {
    pub command: Command,
    pub name: &'static str,
    /// What follows the options.
    pub operands: &'static str,
    pub summary: &'static str,
    pub examples: &'static [Example],
    pub exit_status: &'static str,
}

/// A command line for help and the man page.
pub struct Example {
    pub command_line: &'static str,
    pub purpose: &'static str,
}

const fn example(command_line: &'static str, purpose: &'static str) -> Example {
    Example {
        command_line,
        purpose,
    }
}

const EXIT_ERROR: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_PLUGIN_UNKNOWN: u8 = 3;

const USUAL_STATUS: &str = "0 success, 1 error, 2 usage, 3 no GPU, 128+N ended by signal N";

const PLUGIN_STATUS: &str = "0 OK, 1 warning, 2 critical, 3 unknown or usage";

/// In the order of [`Command`], which indexes it.
pub static COMMANDS: &[CommandInfo] = &[
    CommandInfo {
        command: Command::Snapshot,
        name: "",
        operands: "",
        summary: "Show each GPU, who holds its memory, and what is wrong",
        examples: &[
            example("sudo gpuwho", "every user's processes"),
            example("gpuwho -r", "a live view"),
            example("gpuwho --sample 1 --json", "JSON with GPU% and CPU%"),
            example("gpuwho --by container", "memory by container"),
            example("gpuwho --root /host", "the host, from inside a container"),
        ],
        exit_status: USUAL_STATUS,
    },
    CommandInfo {
        command: Command::Ps,
        name: "ps",
        operands: "",
        summary: "List processes in plain columns",
        examples: &[
            example("gpuwho ps -o pid,vram --bytes --no-header", "for awk"),
            example("gpuwho ps --user alice --sort rss", "one user's processes"),
            example("gpuwho ps --in-use --gpu 1 | xargs -r kill", "free a card"),
        ],
        exit_status: USUAL_STATUS,
    },
    CommandInfo {
        command: Command::Gpus,
        name: "gpus",
        operands: "[-- COMMAND...]",
        summary: "List GPUs in plain columns, or run a command on free ones",
        examples: &[
            example(
                "gpuwho gpus -o index,users,allocated_to",
                "whose each GPU is",
            ),
            example(
                "gpuwho gpus --idle --count 2 --wait -- python train.py",
                "wait for two free GPUs, and run on them",
            ),
        ],
        exit_status: "the command's, 126 or 127 if it cannot start, 124 after --kill-stuck; \
            else 0 success, 1 error or too few such GPUs, 2 usage, 3 no GPU",
    },
    CommandInfo {
        command: Command::Why,
        name: "why",
        operands: "",
        summary: "Say whether each job makes progress, and if not, where it stands",
        examples: &[
            example("sudo gpuwho why", "every job on a GPU"),
            example(
                "gpuwho why --pid 4211 --all",
                "any process's job, with all its stacks",
            ),
        ],
        exit_status: "0 working or idle, 1 slow or waiting, 2 stuck, 3 unknown or usage",
    },
    CommandInfo {
        command: Command::Hosts,
        name: "hosts",
        operands: "HOST...",
        summary: "Show the GPUs of several machines, over ssh",
        examples: &[
            example(
                "gpuwho hosts 'node[01-20]' gpu-box",
                "a line for each; nothing needs installing",
            ),
            example("gpuwho hosts --idle 'node[01-20]'", "the free cards"),
            example(
                "gpuwho hosts -r http://gpu-box:9846",
                "a live view of a running serve",
            ),
        ],
        exit_status: "0 success, 1 a host did not answer or --idle found nothing, 2 usage",
    },
    CommandInfo {
        command: Command::Doctor,
        name: "doctor",
        operands: "",
        summary: "Say why a GPU is missing or sick, and what to do next",
        examples: &[
            example(
                "sudo gpuwho doctor --expect-gpus 8",
                "a server with eight cards",
            ),
            example(
                "journalctl -k -b -1 | gpuwho doctor --log -",
                "the boot before this one",
            ),
        ],
        exit_status: PLUGIN_STATUS,
    },
    CommandInfo {
        command: Command::Check,
        name: "check",
        operands: "",
        summary: "Print one status line, as a Nagios or Icinga plugin",
        examples: &[
            example(
                "gpuwho check --expect-gpus 8 --max-temp 90",
                "for a monitoring system",
            ),
            example(
                "until gpuwho check --min-free 20G; do sleep 5; done",
                "wait for room",
            ),
        ],
        exit_status: PLUGIN_STATUS,
    },
    CommandInfo {
        command: Command::Capture,
        name: "capture",
        operands: "",
        summary: "Write a tar of what gpuwho reads, for a bug report",
        examples: &[
            example("sudo gpuwho capture -o box.tar", "take it"),
            example(
                "mkdir box && tar -xf box.tar -C box && gpuwho --root box",
                "look at it elsewhere",
            ),
        ],
        exit_status: "0 success, also without a GPU, 1 error, 2 usage",
    },
    CommandInfo {
        command: Command::Record,
        name: "record",
        operands: "[-- COMMAND...]",
        summary: "Record a command, some processes or the whole machine",
        examples: &[
            example(
                "gpuwho record -o run.gpuwho -- python train.py",
                "a command and its descendants",
            ),
            example(
                "gpuwho record -o /var/log/gpuwho --max-size 1G",
                "the machine, as a service",
            ),
        ],
        exit_status: "the command's, or 126 or 127 if it cannot start; \
            else 0 success, 1 error, 2 usage, 128+N ended by signal N",
    },
    CommandInfo {
        command: Command::Mark,
        name: "mark",
        operands: "NAME...",
        summary: "Add an event or a region to a running recording",
        examples: &[
            example("gpuwho mark checkpoint", "an instant"),
            example(
                "gpuwho mark --begin eval; ./eval; gpuwho mark --end eval",
                "a region",
            ),
        ],
        exit_status: "0 success, 1 error, 2 usage",
    },
    CommandInfo {
        command: Command::Report,
        name: "report",
        operands: "RECORDING...",
        summary: "Explain a recording, and draw it as one offline page",
        examples: &[
            example(
                "gpuwho report run.gpuwho -o run.html",
                "a summary, and the page",
            ),
            example(
                "gpuwho report /var/log/gpuwho --since 02:50 --until 03:10",
                "what happened at three",
            ),
            example(
                "gpuwho report /var/log/gpuwho --since 7d --by user",
                "who used the GPUs last week",
            ),
            example(
                "gpuwho report logs/node* --by user",
                "the same, summed over machines",
            ),
            example(
                "gpuwho report run.gpuwho -o run.csv",
                "every value, for pandas or a spreadsheet",
            ),
        ],
        exit_status: "0 success, 1 error, 2 usage",
    },
    CommandInfo {
        command: Command::Serve,
        name: "serve",
        operands: "[FILE]",
        summary: "Serve /metrics and /snapshot.json, and the live page of a recording",
        examples: &[
            example(
                "gpuwho serve --host 0.0.0.0",
                "for Prometheus on another machine",
            ),
            example(
                "gpuwho serve run.gpuwho",
                "follow a recording in the browser",
            ),
        ],
        exit_status: "1 error, 2 usage, 128+N ended by signal N",
    },
    CommandInfo {
        command: Command::Generate,
        name: "generate",
        operands: "man|bash|zsh|fish|alerts|grafana",
        summary: "Print the man page, completions, alert rules or a dashboard",
        examples: &[example(
            "gpuwho generate man | man -l -",
            "read the man page",
        )],
        exit_status: "0 success, 2 usage",
    },
];

/// All commands that have a name, which leaves out the bare `gpuwho`.
pub fn subcommands() -> impl Iterator<Item = &'static CommandInfo> {
    COMMANDS
        .iter()
        .filter(|about| about.command != Command::Snapshot)
}

impl Command {
    pub fn about(self) -> &'static CommandInfo {
        &COMMANDS[self as usize]
    }

    pub fn named(name: &str) -> Option<Command> {
        subcommands()
            .find(|about| about.name == name)
            .map(|about| about.command)
    }

    /// `gpuwho doctor`.
    pub fn invocation(self) -> String {
        format!("gpuwho {}", self.about().name).trim_end().into()
    }

    /// These exit as monitoring plugins do, where 1 and 2 are verdicts.
    fn is_plugin(self) -> bool {
        matches!(self, Command::Check | Command::Doctor | Command::Why)
    }

    pub fn usage_status(self) -> u8 {
        if self.is_plugin() {
            EXIT_PLUGIN_UNKNOWN
        } else {
            EXIT_USAGE
        }
    }

    pub fn error_status(self) -> u8 {
        if self.is_plugin() {
            EXIT_PLUGIN_UNKNOWN
        } else {
            EXIT_ERROR
        }
    }
}
