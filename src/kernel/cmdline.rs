//! `/proc/PID/cmdline`: NUL-separated arguments, or a title that the program wrote over them.
//! Arguments can hold keys. Only what [`full_name`], [`program`] and [`script`] return may be
//! shown, unless the user asks for [`as_typed`].

use crate::text::bytes::before;
use crate::text::{clean, clean_name, shell_word};

/// The kernel cuts a command name to this many bytes.
pub const COMM_LENGTH: usize = 15;

pub fn arguments(cmdline: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    cmdline
        .split(|&byte| byte == 0)
        .filter(|argument| !argument.is_empty())
}

/// All arguments, quoted where a shell would need that. `None` if there are none.
pub fn as_typed(cmdline: &[u8]) -> Option<String> {
    let words = Vec::from_iter(arguments(cmdline).map(clean));
    match &words[..] {
        [] => None,
        [title] => Some(title.clone()),
        _ => Some(Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")),
    }
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The base name of the first argument, without the options that a title appends to it.
pub fn program(cmdline: &[u8]) -> &[u8] {
    let first = arguments(cmdline).next().unwrap_or_default();
    if let Some(name) = windows_program(first) {
        return name;
    }
    // With no argument after it, this may be a title, in which anything may follow a space.
    let may_be_title = arguments(cmdline).nth(1).is_none();
    let terminator: &[u8] = if may_be_title { b" " } else { b" -" };
    let path_length = first
        .windows(terminator.len())
        .position(|window| window == terminator)
        .unwrap_or(first.len());
    base_name(&first[..path_length])
}

/// Wine puts a path such as `Z:\games\My Game.exe` first. Arguments may follow it in one word.
fn windows_program(first_argument: &[u8]) -> Option<&[u8]> {
    const ENDING: &[u8] = b".exe";
    let [_drive, b':', b'\\', path @ ..] = first_argument else {
        return None;
    };
    let mut endings = path.windows(ENDING.len());
    let length = endings.position(|ending| ending.eq_ignore_ascii_case(ENDING))? + ENDING.len();
    path[..length].rsplit(|byte| b"\\/".contains(byte)).next()
}

/// Python's `multiprocessing` starts such a child with a line of code, and no name of a script.
pub fn is_spawned_by_multiprocessing(cmdline: &[u8]) -> bool {
    is_python(program(cmdline))
        && arguments(cmdline).any(|argument| argument.starts_with(b"from multiprocessing."))
}

/// Whether such a child only tracks resources for the others.
pub fn serves_multiprocessing(cmdline: &[u8]) -> bool {
    arguments(cmdline)
        .any(|argument| argument.starts_with(b"from multiprocessing.resource_tracker"))
}

/// The command name, completed from the command line if the kernel cut it.
pub fn full_name(comm: &[u8], cmdline: &[u8]) -> String {
    if let Some(name) = arguments(cmdline).next().and_then(windows_program) {
        // A game often names its first thread something like `Main`.
        return clean_name(name);
    }
    if comm.len() == COMM_LENGTH
        && let Some(cut_off) = program(cmdline).strip_prefix(comm)
    {
        // In a title, whatever follows a space may be an argument.
        let ending = before(cut_off, b' ');
        return clean_name([comm, ending].concat());
    }
    clean_name(comm)
}

/// `python`, `python3.13t`, `pypy3` or `python.exe`, but not a program such as `python-worker`.
pub fn is_python(program: &[u8]) -> bool {
    let Some(rest) = program
        .strip_prefix(b"python")
        .or(program.strip_prefix(b"pypy"))
    else {
        return false;
    };
    let version_length = rest
        .iter()
        .take_while(|byte| byte.is_ascii_digit() || **byte == b'.')
        .count();
    match &rest[version_length..] {
        b"" | b"exe" | b"w" | b"w.exe" => true,
        // These mark a kind of build, and only follow a version.
        b"d" | b"m" | b"t" | b"td" | b"dm" | b"-dbg" => version_length > 0,
        _ => false,
    }
}

/// What an interpreter runs.
#[derive(Clone, Copy)]
pub struct Script<'a> {
    /// A file's base name, or a module.
    pub name: &'a [u8],
    /// The position of its first argument on the command line.
    pub first_argument: usize,
}

impl<'a> Script<'a> {
    /// `position` is where the name stands on the command line.
    fn module(name: &'a [u8], position: usize) -> Script<'a> {
        Script {
            name,
            first_argument: position + 1,
        }
    }

    fn file(path: &'a [u8], position: usize) -> Script<'a> {
        Script::module(base_name(path), position)
    }
}

/// Interpreters other than Python, and the endings of their scripts.
const OTHER_INTERPRETERS: [(&str, &[&str]); 9] = [
    ("node", &[".js", ".mjs", ".cjs", ".ts"]),
    ("deno", &[".js", ".ts"]),
    ("bun", &[".js", ".ts"]),
    ("java", &[".jar"]),
    ("julia", &[".jl"]),
    ("ruby", &[".rb"]),
    ("perl", &[".pl"]),
    ("bash", &[".sh"]),
    ("sh", &[".sh"]),
];

/// A long option that starts with one of these never takes the next word as its value.
const OPTIONS_WITHOUT_VALUE: [&str; 12] = [
    "--allow-",
    "--enable-",
    "--experimental-",
    "--expose-",
    "--hot",
    "--inspect",
    "--login",
    "--no-",
    "--noprofile",
    "--norc",
    "--project",
    "--watch",
];

/// `None` also if the word that looks like the script could be an option's value, and so a key.
pub fn script(cmdline: &[u8]) -> Option<Script<'_>> {
    let program = program(cmdline);
    if is_python(program) {
        return python_script(cmdline);
    }
    let (_, endings) = OTHER_INTERPRETERS
        .iter()
        .find(|(name, _)| name.as_bytes() == program)?;
    let mut previous_option = None;
    for (position, argument) in arguments(cmdline).enumerate().skip(1) {
        if introduces_inline_code(program, argument) {
            return None;
        }
        if argument.starts_with(b"-") || argument == b"run" {
            previous_option = Some(argument);
        } else if looks_like_script(argument, endings) {
            if previous_option.is_some_and(may_take_value) {
                return None;
            }
            return Some(Script::file(argument, position));
        } else if previous_option.is_some() {
            // This word is taken for that option's value.
            previous_option = None;
        } else {
            // This is a script without a known ending, and all later words are its arguments.
            return None;
        }
    }
    None
}

fn introduces_inline_code(program: &[u8], argument: &[u8]) -> bool {
    match argument {
        b"-c" | b"--eval" => true,
        // To a shell, `-e` means to exit on errors.
        b"-e" => !program.ends_with(b"sh"),
        _ => false,
    }
}

/// These interpreters have too many options to know them all, so the file's ending has to tell.
fn looks_like_script(argument: &[u8], endings: &[&str]) -> bool {
    let has_ending = endings
        .iter()
        .any(|ending| argument.ends_with(ending.as_bytes()));
    let looks_like_code =
        argument.contains(&b' ') || base_name(argument).iter().any(|byte| b"=;".contains(byte));
    has_ending && !looks_like_code
}

fn may_take_value(option: &[u8]) -> bool {
    let is_long = option.starts_with(b"--") && option != b"--";
    let has_value = option.contains(&b'=');
    let takes_none = OPTIONS_WITHOUT_VALUE
        .iter()
        .any(|start| option.starts_with(start.as_bytes()));
    is_long && !has_value && !takes_none
}

/// Follows the options of python(1). After any other option, nothing is known.
fn python_script(cmdline: &[u8]) -> Option<Script<'_>> {
    const LETTERS_WITHOUT_VALUE: &[u8] = b"bBdEiIOPqRsStuvx3";
    let mut arguments = arguments(cmdline).enumerate().skip(1);
    loop {
        let (position, argument) = arguments.next()?;
        let letters = match argument {
            b"-" => return None,
            b"--" => {
                let (position, path) = arguments.next()?;
                return Some(Script::file(path, position));
            }
            b"--check-hash-based-pycs" => {
                let _value = arguments.next();
                continue;
            }
            [b'-', letters @ ..] => letters,
            path => return Some(Script::file(path, position)),
        };
        let without_value = letters
            .iter()
            .take_while(|letter| LETTERS_WITHOUT_VALUE.contains(letter))
            .count();
        // The value of `-X`, `-W` or `-m` is either the rest of this word or the next word.
        match &letters[without_value..] {
            [] | [b'X' | b'W', _, ..] => {}
            [b'X' | b'W'] => {
                let _value = arguments.next();
            }
            [b'm'] => {
                let (position, module) = arguments.next()?;
                return Some(Script::module(module, position));
            }
            [b'm', module @ ..] => return Some(Script::module(module, position)),
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_and_modules_are_found_and_nothing_else_is() {
        for (command, expected) in [
            (
                "/usr/bin/python3 -u /srv/train.py --key s3cret",
                Some("train.py"),
            ),
            (
                "python3.12 -X dev -W ignore -um torch.distributed.run",
                Some("torch.distributed.run"),
            ),
            ("python -mhttp.server", Some("http.server")),
            ("python -c key='s3cret'", None),
            ("node --token s3cret app.js", Some("app.js")),
            ("bash -c s3cret", None),
            ("bash -c TOKEN=s3cret;run.sh", None),
            ("bash -lc TOKEN=s3cret;run.sh", None),
            ("bash -e run.sh", Some("run.sh")),
            ("node /usr/bin/n8n --key s3cret.js", None),
            ("deno run --allow-net app.ts", Some("app.ts")),
            ("ffmpeg in.py", None),
            ("python-worker --api-key s3cret", None),
            ("python-worker s3cret", None),
            ("python3-config s3cret", None),
            ("pythonista s3cret", None),
            ("pythond s3cret", None),
            ("pypy-agent s3cret", None),
            ("python3 --api-key s3cret", None),
            ("python3 -k s3cret train.py", None),
            ("python3 -uk s3cret", None),
            (
                "python3.13t -Xgil=0 -- /srv/train.py s3cret",
                Some("train.py"),
            ),
            ("python.exe main.py", Some("main.py")),
            ("pypy3.10 main.py", Some("main.py")),
            ("node --api-key s3cret.js", None),
            ("node --inspect app.js", Some("app.js")),
            ("node --max-old-space-size=4096 app.js", Some("app.js")),
            ("java -jar app.jar", Some("app.jar")),
        ] {
            assert_eq!(
                script(command.replace(' ', "\0").as_bytes()).map(|found| found.name),
                expected.map(str::as_bytes),
                "{command}"
            );
        }
    }

    #[test]
    fn a_cut_name_is_completed_without_arguments() {
        let comm = b"xdg-desktop-por";
        for title in [
            "/usr/libexec/xdg-desktop-portal\0-r\0",
            "/x/xdg-desktop-portal --key=a/b",
            "xdg-desktop-portal s3cret",
            "/x/xdg-desktop-portal token=s3/cret\0\0",
        ] {
            assert_eq!(full_name(comm, title.as_bytes()), "xdg-desktop-portal");
        }
        assert_eq!(full_name(b"short", b"/bin/shorter\0"), "short");
    }

    #[test]
    fn survives_mutation() {
        let valid = [
            "python3\0-X\0dev\0-m\0a.b\0",
            "node\0a.js\0",
            "/bin/xdg-desktop-portal -x\0",
        ];
        crate::fuzz::check(&valid, |bytes| {
            (
                script(bytes).is_some(),
                full_name(b"xdg-desktop-por", bytes),
            )
        });
    }
}
