//! The man page and shell completions, from the tables of commands and flags.

use super::commands::{COMMANDS, CommandInfo, subcommands};
use super::flags::Flag;
use super::{Command, flags, help};
use crate::view::prometheus::dashboard;

/// Makes the text of one `gpuwho generate` target.
pub type Generator = fn() -> String;

pub const GENERATORS: [(&str, Generator); 6] = [
    ("man", man),
    ("bash", bash),
    ("zsh", zsh),
    ("fish", fish),
    ("alerts", || include_str!("../packaging/alerts.yml").into()),
    ("grafana", dashboard::render),
];

/// Escapes text for the man page.
fn roff(text: &str) -> String {
    text.replace('\\', "\\e")
        .replace('-', "\\-")
        .replace('\'', "\\(aq")
}

fn man() -> String {
    let mut page = format!(".TH GPUWHO 1 \"\" \"{}\"\n", help::version().trim());
    page += ".SH NAME\ngpuwho \\- who is using my GPUs, and is anything wrong?\n";
    page += ".SH SYNOPSIS\n.nf\n";
    for about in COMMANDS {
        page += &roff(&help::usage(about.command));
        page += "\n";
    }
    page += ".fi\n";
    for about in COMMANDS {
        page += &man_section(about);
    }
    page += ".SH ENVIRONMENT\n";
    for (name, text) in help::ENVIRONMENT {
        page += &man_entry(name, text);
    }
    page
}

fn man_section(about: &CommandInfo) -> String {
    let title = if about.name.is_empty() {
        "DESCRIPTION".into()
    } else {
        about.command.invocation().to_ascii_uppercase()
    };
    let mut section = format!(".SH {title}\n{}.\n", roff(about.summary));
    for list in help::lists(about.command) {
        section += &format!(".SS {}\n", list.heading);
        for entry in list.entries {
            section += &man_entry(entry.term.trim_start(), &entry.text);
        }
    }
    section += &format!(".SS Exit status\n{}\n", roff(about.exit_status));
    section
}

fn man_entry(term: &str, text: &str) -> String {
    format!(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(text))
}

/// What can follow a flag or a command.
enum Completion {
    Nothing,
    Path,
    Words(String),
}

fn completion(value: &str) -> Completion {
    if ["FILE", "DIR", "PAGE"]
        .iter()
        .any(|name| value.contains(name))
    {
        Completion::Path
    } else if value.contains('|') {
        Completion::Words(value.replace('|', " "))
    } else {
        Completion::Nothing
    }
}

fn required_value(flag: &Flag) -> Option<Completion> {
    flag.value()
        .filter(|value| !value.starts_with('['))
        .map(completion)
}

fn operand(about: &CommandInfo) -> Completion {
    if about.command == Command::Snapshot {
        Completion::Words(command_names(" "))
    } else {
        completion(about.operands)
    }
}

fn command_names(separator: &str) -> String {
    Vec::from_iter(subcommands().map(|about| about.name)).join(separator)
}

fn spellings(flag: &Flag) -> impl Iterator<Item = &'static str> + use<> {
    flag.short().into_iter().chain([flag.long()])
}

/// Finds the command on the line. Its cases then match `command,previous word,current word`.
const BASH_START: &str = r#"_gpuwho() {
    local current=${COMP_WORDS[COMP_CWORD]} command='' word kind
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        case $word in COMMAND_NAMES) command=$word; break ;; esac
    done
    case $command,${COMP_WORDS[COMP_CWORD-1]},$current in
"#;

const BASH_END: &str = r#"    esac
    mapfile -t COMPREPLY < <(compgen "${kind[@]}" -- "$current")
}
complete -o filenames -F _gpuwho gpuwho
"#;

fn bash() -> String {
    let mut script = BASH_START.replace("COMMAND_NAMES", &command_names("|"));
    for about in COMMANDS {
        let command = about.name;
        for flag in flags::of(about.command) {
            if let Some(value) = required_value(flag) {
                let patterns = spellings(flag).map(|name| format!("{command},{name},*"));
                script += &bash_case(&Vec::from_iter(patterns).join("|"), value);
            }
        }
        let flag_names = Vec::from_iter(flags::of(about.command).flat_map(spellings)).join(" ");
        script += &bash_case(&format!("{command},*,-*"), Completion::Words(flag_names));
        script += &bash_case(&format!("{command},*"), operand(about));
    }
    script + BASH_END
}

fn bash_case(pattern: &str, completion: Completion) -> String {
    let compgen_arguments = match completion {
        Completion::Nothing => "-W ''".into(),
        Completion::Path => "-f".into(),
        Completion::Words(words) => format!("-W '{words}'"),
    };
    format!("        {pattern}) kind=({compgen_arguments}) ;;\n")
}

fn zsh() -> String {
    let mut script = format!(
        "#compdef gpuwho\n\ncase ${{${{words[2,CURRENT-1]}}[(r)({})]}} in\n",
        command_names("|")
    );
    for about in COMMANDS {
        script += &format!("    '{}') _arguments -s \\\n", about.name);
        for flag in flags::of(about.command) {
            let help = flag.help.replace('\'', "'\\''").replace(']', "\\]");
            let value = match required_value(flag) {
                Some(value) => format!(":value:{}", zsh_action(value)),
                None => String::new(),
            };
            for name in spellings(flag) {
                script += &format!("        '*{name}[{help}]{value}' \\\n");
            }
        }
        script += &format!("        '*:argument:{}' ;;\n", zsh_action(operand(about)));
    }
    script + "esac\n"
}

fn zsh_action(completion: Completion) -> String {
    match completion {
        Completion::Nothing => " ".into(),
        Completion::Path => "_files".into(),
        Completion::Words(words) => format!("({words})"),
    }
}

fn fish() -> String {
    let mut script = String::new();
    for about in COMMANDS {
        let condition = match about.name {
            "" => format!("not __fish_seen_subcommand_from {}", command_names(" ")),
            name => format!("__fish_seen_subcommand_from {name}"),
        };
        let start = format!("complete -c gpuwho -n '{condition}'");
        script += &format!("{start}{}\n", fish_options(operand(about)));
        for flag in flags::of(about.command) {
            script += &start;
            if let Some(short) = flag.short() {
                script += &format!(" -s {}", short.trim_start_matches('-'));
            }
            script += &format!(" -l {}", flag.long().trim_start_matches('-'));
            if let Some(value) = required_value(flag) {
                script += &format!(" -r{}", fish_options(value));
            }
            script += &format!(" -d '{}'\n", flag.help.replace('\'', "\\'"));
        }
    }
    script
}

fn fish_options(completion: Completion) -> String {
    match completion {
        Completion::Nothing => " -f".into(),
        Completion::Path => " -F".into(),
        Completion::Words(words) => format!(" -f -a '{words}'"),
    }
}
