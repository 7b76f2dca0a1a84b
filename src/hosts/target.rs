//! The machines that the user names, and how each is reached.

use crate::text::{clean_name, ranges};

/// Each takes a thread and a process. More are a job for Prometheus.
pub const MAX_HOSTS: usize = 256;
const SERVE_PORT: u16 = 9846;

/// One machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// As the user gave it. It holds nothing that ssh or a shell could take for more than a name.
    pub name: String,
    pub route: Route,
}

/// How a machine is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    Ssh,
    Http(Server),
}

/// Where `gpuwho serve` listens.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    /// A name or an address. One of IPv6 is in brackets.
    pub host: String,
    pub port: u16,
}

/// Each word can be a list, such as `node[01-20],gpu-box`, or the lines of a file. A machine that is
/// named twice counts once.
pub fn parse(words: &[String]) -> Result<Vec<Target>, String> {
    let mut targets: Vec<Target> = Vec::new();
    for list in words
        .iter()
        .flat_map(|word| word.split(['\n', '\r']))
        .map(str::trim)
    {
        let wrong =
            |problem: String| format!("cannot use the host '{}': {problem}", clean_name(list));
        let names = if list.contains("://[") {
            vec![list.into()]
        } else {
            ranges::expand(list).map_err(wrong)?
        };
        for name in names.iter().flat_map(|name| name.split_whitespace()) {
            if targets
                .iter()
                .any(|known| known.name.eq_ignore_ascii_case(name))
            {
                continue;
            } else if targets.len() == MAX_HOSTS {
                return Err(format!(
                    "these are more than {MAX_HOSTS} hosts; for so many, use Prometheus"
                ));
            }
            targets.push(Target {
                name: name.into(),
                route: route(name).map_err(|problem| wrong(problem.into()))?,
            });
        }
    }
    if targets.is_empty() {
        return Err("missing HOST".into());
    }
    Ok(targets)
}

fn route(name: &str) -> Result<Route, &'static str> {
    let (scheme, rest) = name.split_once("://").unwrap_or(("ssh", name));
    match scheme.to_ascii_lowercase().as_str() {
        "ssh" => check_name(rest, name.contains("://")).map(|()| Route::Ssh),
        "http" => server(rest).map(Route::Http),
        _ => Err("it must be a name for ssh, or begin with ssh:// or http://"),
    }
}

/// A `ProxyCommand` passes the user and the host through a shell, and on to other programs.
fn check_name(name: &str, is_url: bool) -> Result<(), &'static str> {
    let is_allowed = |letter: char| {
        letter.is_ascii_alphanumeric()
            || "._-:".contains(letter)
            || (is_url && "[]".contains(letter))
    };
    if name
        .split('@')
        .any(|part| part.is_empty() || part.starts_with('-') || !part.chars().all(is_allowed))
    {
        Err("a name has letters, digits and . _ - : @, and does not begin with -")
    } else if !is_url && name.matches(':').count() == 1 {
        Err("for a port, write ssh://HOST:PORT, or http://HOST:PORT for gpuwho serve")
    } else {
        Ok(())
    }
}

fn server(address: &str) -> Result<Server, &'static str> {
    let (authority, path) = address.split_once('/').unwrap_or((address, ""));
    if !matches!(path, "" | "snapshot.json" | "metrics") || authority.contains('@') {
        return Err("the address of gpuwho serve is http://HOST or http://HOST:PORT");
    }
    check_name(authority, true)?;
    match authority
        .rsplit_once(':')
        .filter(|_| !authority.ends_with(']'))
    {
        Some((host, port)) => Ok(Server {
            host: host.into(),
            port: port
                .parse()
                .map_err(|_| "its port is not a number up to 65535")?,
        }),
        None => Ok(Server {
            host: authority.into(),
            port: SERVE_PORT,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(typed: &str) -> Result<String, String> {
        let targets = parse(&[typed.into()])?;
        Ok(Vec::from_iter(targets.into_iter().map(|target| target.name)).join(" "))
    }

    #[test]
    fn lists_ranges_and_the_lines_of_a_file_give_each_name_once() {
        assert_eq!(names("n[08-10], me@box,N09").unwrap(), "n08 n09 n10 me@box");
        assert_eq!(
            names("a\r\n\r\n b c\r\nfe80::1\n").unwrap(),
            "a b c fe80::1"
        );
        assert_eq!(
            names("http://n[1-2]:80").unwrap(),
            "http://n1:80 http://n2:80"
        );
    }

    #[test]
    fn a_server_has_the_port_of_serve_unless_one_is_given() {
        let server = |host: &str, port| {
            Ok(Route::Http(Server {
                host: host.into(),
                port,
            }))
        };
        assert_eq!(route("HTTP://box/"), server("box", 9846));
        assert_eq!(route("http://[::1]"), server("[::1]", 9846));
        assert_eq!(route("http://[::1]:80/metrics"), server("[::1]", 80));
    }

    #[test]
    fn no_name_can_become_an_option_or_a_command() {
        for name in [
            "-oProxyCommand=x",
            "me@-x",
            "ssh://-x",
            "a;b",
            "$(x)",
            "`x`",
            "a|b",
            "%h",
            "a'b",
            "box:22",
            "https://box",
            "n[1-300]",
        ] {
            assert!(names(name).is_err(), "{name}");
        }
        crate::fuzz::check_text(
            &["n[01-03],me@box", "http://[::1]:80/", "ssh://a@b:22"],
            |text| {
                for target in parse(&[text.into()])
                    .unwrap_or_default()
                    .iter()
                    .filter(|target| target.route == Route::Ssh)
                {
                    assert!(
                        !target.name.starts_with('-')
                            && !target.name.contains([' ', ';', '$', '`', '\'', '"', '%'])
                    );
                }
            },
        );
    }
}
