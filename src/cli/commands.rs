//! The table of commands.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Command {
    #[default]
    Snapshot,
    Ps,
    Gpus,
    Generate,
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

pub static COMMANDS: &[About] = &[
    About {
        command: Command::Snapshot,
        name: "",
        operands: "",
        summary: "Show each GPU, who holds its memory, and what is wrong",
        examples: &[
            ("sudo gpuwho", "every user's processes"),
            ("gpuwho -r", "a live view"),
            ("gpuwho --sample 1 --json", "JSON with GPU% and CPU%"),
            ("gpuwho --by container", "memory by container"),
            ("gpuwho --root /host", "the host, from inside a container"),
        ],
        exit_status: USUAL_STATUS,
    },
    About {
        command: Command::Ps,
        name: "ps",
        operands: "",
        summary: "List processes in plain columns",
        examples: &[
            ("gpuwho ps -o pid,vram --bytes --no-header", "for awk"),
            ("gpuwho ps --holders --gpu 1 | xargs kill", "free a card"),
        ],
        exit_status: USUAL_STATUS,
    },
    About {
        command: Command::Gpus,
        name: "gpus",
        operands: "",
        summary: "List GPUs in plain columns",
        examples: &[(
            "gpuwho gpus --min-free 20G -o uuid --no-header | head -n 1",
            "the GPU with the most room",
        )],
        exit_status: "0 success, 1 error or no GPU with that much room, 2 usage, 3 no GPU",
    },
    About {
        command: Command::Generate,
        name: "generate",
        operands: "man|bash|zsh|fish",
        summary: "Print the man page or a shell's completions",
        examples: &[("gpuwho generate man | man -l -", "read the man page")],
        exit_status: "0 success, 2 usage",
    },
];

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
