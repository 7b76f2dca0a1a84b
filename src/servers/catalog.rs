//! The servers that are known, and how each looks in `/proc`. A new server is one row.

use super::apis::{self, Api};
use super::endpoint::port_in;
use crate::kernel::cmdline::{self, Script, arguments, base_name};
use crate::text::bytes::number;
use std::ops::Range;

/// One kind of model server.
pub struct ServerKind {
    pub label: &'static str,
    /// Names of its program, script or module. A version or an ending may follow.
    programs: &'static [&'static str],
    /// If this is not empty, the program is a server only with one of these as its first argument.
    subcommands: &'static [&'static str],
    /// The titles of its worker processes start with one of these.
    workers: &'static [&'static str],
    /// Flags and variables whose value is a port, or ends in `:port`.
    port_flags: &'static [&'static str],
    pub port_variables: &'static [&'static str],
    pub default_port: u16,
    pub other_ports: OtherPorts,
    /// It opens one of these for something other than its API.
    pub side_ports: Range<u16>,
    pub api: Api,
    /// It starts other servers on demand, perhaps in containers.
    pub is_proxy: bool,
    /// If it is a desktop program, the names of its processes that run models. The others draw its
    /// window.
    pub engines: &'static [&'static str],
}

/// What a server's processes listen on besides the port of its API.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherPorts {
    None,
    /// It starts a server for each model.
    OfChildren,
    /// ZeroMQ and torch sockets, some of which open before the API does.
    Fragile,
}

const DEFAULTS: ServerKind = ServerKind {
    label: "",
    programs: &[],
    subcommands: &[],
    workers: &[],
    port_flags: &["--port"],
    port_variables: &[],
    default_port: 8080,
    other_ports: OtherPorts::None,
    side_ports: 0..0,
    api: apis::llama,
    is_proxy: false,
    engines: &[],
};

pub const OLLAMA: &ServerKind = &KINDS[0];

static KINDS: [ServerKind; 11] = [
    ServerKind {
        label: "Ollama",
        programs: &["ollama"],
        subcommands: &["serve", "start"],
        workers: &["ollama_llama_server"],
        port_variables: &["OLLAMA_HOST"],
        default_port: 11434,
        other_ports: OtherPorts::OfChildren,
        api: apis::ollama,
        ..DEFAULTS
    },
    ServerKind {
        label: "llama.cpp",
        programs: &["llama-server"],
        port_variables: &["LLAMA_ARG_PORT"],
        other_ports: OtherPorts::OfChildren,
        ..DEFAULTS
    },
    ServerKind {
        label: "llamafile",
        programs: &["llamafile"],
        ..DEFAULTS
    },
    ServerKind {
        label: "vLLM",
        programs: &[
            "vllm",
            "vllm.entrypoints.cli.main",
            "vllm.entrypoints.openai.api_server",
        ],
        subcommands: &["serve"],
        workers: &["VLLM::"],
        default_port: 8000,
        other_ports: OtherPorts::Fragile,
        api: apis::openai,
        ..DEFAULTS
    },
    ServerKind {
        label: "SGLang",
        programs: &["sglang", "sglang.launch_server"],
        subcommands: &["serve"],
        workers: &["sglang::"],
        default_port: 30000,
        other_ports: OtherPorts::Fragile,
        api: apis::openai,
        ..DEFAULTS
    },
    ServerKind {
        label: "LM Studio",
        programs: &["lm-studio", "lm studio", "lmstudio", "llmster"],
        default_port: 1234,
        other_ports: OtherPorts::OfChildren,
        side_ports: 41343..41344,
        api: apis::lm_studio,
        engines: &["node", "llama-server"],
        ..DEFAULTS
    },
    ServerKind {
        label: "KoboldCpp",
        programs: &["koboldcpp"],
        default_port: 5001,
        api: apis::kobold,
        ..DEFAULTS
    },
    ServerKind {
        label: "LocalAI",
        programs: &["local-ai"],
        port_flags: &["--address", "--addr"],
        port_variables: &["LOCALAI_ADDRESS", "ADDRESS"],
        other_ports: OtherPorts::OfChildren,
        api: apis::local_ai,
        ..DEFAULTS
    },
    ServerKind {
        label: "TGI",
        programs: &["text-generation-launcher", "text-generation-router"],
        workers: &["text-generation-server"],
        port_flags: &["--port", "-p"],
        port_variables: &["PORT"],
        default_port: 3000,
        other_ports: OtherPorts::Fragile,
        api: apis::openai,
        ..DEFAULTS
    },
    ServerKind {
        label: "llama-swap",
        programs: &["llama-swap"],
        port_flags: &["-listen", "--listen"],
        other_ports: OtherPorts::OfChildren,
        api: apis::llama_swap,
        is_proxy: true,
        ..DEFAULTS
    },
    ServerKind {
        label: "Lemonade",
        programs: &["lemond", "lemonade-router"],
        port_variables: &["LEMONADE_PORT"],
        default_port: 13305,
        other_ports: OtherPorts::OfChildren,
        // Its WebSocket server takes the first free port from 9000 on.
        side_ports: 9000..9100,
        api: apis::lemonade,
        ..DEFAULTS
    },
];

/// Whether a process answers requests, or works for one that does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Server,
    Worker,
}

/// Which server a command line belongs to, and as what.
pub struct Recognised {
    pub kind: &'static ServerKind,
    pub role: Role,
}

fn starts_with_ignoring_case(name: &[u8], start: &str) -> bool {
    name.get(..start.len())
        .is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

/// A llamafile may run through the loader of Actually Portable Executables.
fn is_ape_loader(program: &[u8]) -> bool {
    program == b"ape" || program.starts_with(b".ape-")
}

/// Whether a process of this name could be a server, so that its command line is worth reading.
pub fn is_candidate(comm: &[u8]) -> bool {
    let mut names = KINDS
        .iter()
        .flat_map(|kind| kind.programs.iter().chain(kind.workers));
    // PyTorch renames its process, and a cut name may have lost `.llamafile`.
    let hides_program = comm.len() == cmdline::COMM_LENGTH
        || comm == b"pt_main_thread"
        || comm.ends_with(b".llamafile");
    hides_program
        || cmdline::is_python(comm)
        || is_ape_loader(comm)
        || names.any(|name| starts_with_ignoring_case(comm, name))
}

/// `koboldcpp` matches `koboldcpp.py` and `koboldcpp-linux-x64`, but `ollama` does not match
/// `ollama-exporter`.
fn is_named(name: &[u8], program: &str) -> bool {
    const SUFFIXES: [&str; 9] = [
        ".py", ".bin", ".exe", "-linux", "-cuda", "-rocm", "-vulkan", "-avx", "-v",
    ];
    if !starts_with_ignoring_case(name, program) {
        return false;
    }
    match &name[program.len()..] {
        [] | [b'-', b'0'..=b'9', ..] => true,
        rest => SUFFIXES
            .iter()
            .any(|suffix| starts_with_ignoring_case(rest, suffix)),
    }
}

/// What really runs: the program itself, or what Python or a loader was given.
fn what_runs(line: &[u8]) -> Option<Script<'_>> {
    let program = cmdline::program(line);
    if cmdline::is_python(program) {
        cmdline::script(line)
    } else if is_ape_loader(program) {
        Some(Script {
            name: base_name(arguments(line).nth(1)?),
            first_argument: 2,
        })
    } else {
        Some(Script {
            name: program,
            first_argument: 1,
        })
    }
}

pub fn recognise(line: &[u8]) -> Option<Recognised> {
    let Script {
        mut name,
        first_argument,
    } = what_runs(line)?;
    if name.ends_with(b".llamafile") {
        name = b"llamafile";
    }
    if let Some(kind) = KINDS.iter().find(|kind| kind.has_worker_titled(name)) {
        return Some(Recognised {
            kind,
            role: Role::Worker,
        });
    }
    let kind = KINDS.iter().find(|kind| kind.has_program_named(name))?;
    let subcommand = arguments(line).nth(first_argument).unwrap_or_default();
    // A module such as `sglang.launch_server` needs no subcommand.
    let role = if kind.serves_with(subcommand) || name.ends_with(b"_server") {
        Role::Server
    } else if subcommand == b"runner" {
        Role::Worker
    } else {
        return None;
    };
    Some(Recognised { kind, role })
}

/// The last value given to any of `flags`, as `--flag value` or `--flag=value`.
pub fn flag_value<'a>(line: &'a [u8], flags: &[&str]) -> Option<&'a [u8]> {
    let mut last_value = None;
    let mut arguments = arguments(line).peekable();
    while let Some(argument) = arguments.next() {
        let next_argument = arguments.peek().copied().unwrap_or_default();
        let value_of = |flag: &&str| match argument.strip_prefix(flag.as_bytes())? {
            [] => Some(next_argument),
            rest => rest.strip_prefix(b"="),
        };
        last_value = flags.iter().find_map(value_of).or(last_value);
    }
    last_value
}

impl ServerKind {
    fn has_worker_titled(&self, name: &[u8]) -> bool {
        self.workers
            .iter()
            .any(|title| starts_with_ignoring_case(name, title))
    }

    fn has_program_named(&self, name: &[u8]) -> bool {
        self.programs.iter().any(|program| is_named(name, program))
    }

    fn serves_with(&self, subcommand: &[u8]) -> bool {
        self.subcommands.is_empty()
            || self
                .subcommands
                .iter()
                .any(|known| known.as_bytes() == subcommand)
    }

    pub fn port_on_command_line(&self, line: &[u8]) -> Option<u16> {
        let flagged = flag_value(line, self.port_flags).and_then(port_in);
        if flagged.is_some() || self.label != "KoboldCpp" {
            return flagged;
        }
        // It can also be started as `koboldcpp MODEL PORT`.
        let last_before_options = arguments(line)
            .take_while(|argument| !argument.starts_with(b"-"))
            .last()?;
        number(last_before_options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [(&str, &str); 24] = [
        ("/usr/bin/ollama serve", "Ollama Server"),
        (
            "ollama runner --ollama-engine --model /m/sha256-1 --port 4",
            "Ollama Worker 4",
        ),
        ("ollama run llama3", ""),
        ("ollama-exporter serve", ""),
        ("tail -f vllm.log", ""),
        ("vim llama-server", ""),
        ("./llama-server -m x --port=9000", "llama.cpp Server 9000"),
        (
            "/home/u/.ape-1.10 ./Mistral-7B.Q4.llamafile --port 1",
            "llamafile Server 1",
        ),
        (
            "python3 /opt/bin/vllm serve m --port 8001",
            "vLLM Server 8001",
        ),
        ("python3 /opt/bin/vllm bench serve", ""),
        (
            "python -m vllm.entrypoints.openai.api_server",
            "vLLM Server",
        ),
        ("python -m vllm.collect_env", ""),
        ("VLLM::EngineCore", "vLLM Worker"),
        ("python -m sglang.launch_server", "SGLang Server"),
        ("python /bin/sglang serve", "SGLang Server"),
        ("python -m sglang.bench_serving", ""),
        ("/tmp/.mount/lm-studio", "LM Studio Server"),
        (
            "python koboldcpp.py model.gguf 5002 --threads 4",
            "KoboldCpp Server 5002",
        ),
        ("./koboldcpp-linux-x64 --threads 4", "KoboldCpp Server"),
        (
            "local-ai-v4.9-linux run --address :8081",
            "LocalAI Server 8081",
        ),
        ("text-generation-launcher -p 80", "TGI Server 80"),
        ("python /bin/text-generation-server serve", "TGI Worker"),
        ("llama-swap -listen 0.0.0.0:9292", "llama-swap Server 9292"),
        ("lemond", "Lemonade Server"),
    ];

    fn describe(line: &[u8]) -> String {
        let Some(Recognised { kind, role }) = recognise(line) else {
            return String::new();
        };
        match kind.port_on_command_line(line) {
            Some(port) => format!("{} {role:?} {port}", kind.label),
            None => format!("{} {role:?}", kind.label),
        }
    }

    #[test]
    fn servers_are_told_from_their_clients_and_namesakes() {
        for (line, expected) in LINES {
            assert_eq!(
                describe(line.replace(' ', "\0").as_bytes()),
                expected,
                "{line}"
            );
            let name = base_name(line.split(' ').next().unwrap().as_bytes());
            assert!(
                expected.is_empty() || is_candidate(&name[..name.len().min(15)]),
                "{line}"
            );
        }
        crate::fuzz::check(&LINES.map(|(line, _)| line.replace(' ', "\0")), describe);
    }
}
