//! The table of commands.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Command {
    #[default]
    Snapshot,
}

pub struct About {
    pub command: Command,
    pub name: &'static str,
    /// What follows the options.
    pub operands: &'static str,
    pub summary: &'static str,
    /// Command lines, and what they do.
    pub examples: &'static [(&'static str, &'static str)],
    pub exit_status: &'static str,
}

const USUAL_STATUS: &str = "0 success, 1 error, 2 usage, 3 no GPU, 128+N ended by signal N";

pub static COMMANDS: &[About] = &[About {
    command: Command::Snapshot,
    name: "",
    operands: "",
    summary: "Show each GPU, who holds its memory, and what is wrong",
    examples: &[
        ("sudo gpuwho", "every user's processes"),
        ("gpuwho --sample 1 --json", "JSON with GPU% and CPU%"),
        ("gpuwho --by container", "memory by container"),
        ("gpuwho --root /host", "the host, from inside a container"),
    ],
    exit_status: USUAL_STATUS,
}];

impl Command {
    pub fn about(self) -> &'static About {
        &COMMANDS[self as usize]
    }

    pub fn named(name: &str) -> Option<Command> {
        COMMANDS[1..].iter().find(|about| about.name == name).map(|about| about.command)
    }

    /// `gpuwho doctor`.
    pub fn invocation(self) -> String {
        format!("gpuwho {}", self.about().name).trim_end().into()
    }

    pub fn usage_status(self) -> u8 {
        2
    }

    pub fn error_status(self) -> u8 {
        1
    }
}
