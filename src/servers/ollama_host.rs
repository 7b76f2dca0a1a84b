//! `OLLAMA_HOST`, read by Ollama's own rules (envconfig/config.go).

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
const OLLAMA_PORT: u16 = 11434;

/// The address that the variable names.
#[derive(Clone, Debug, PartialEq)]
pub struct OllamaHost {
    pub https: bool,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// Goes before every request's path.
    pub prefix: String,
}

pub fn parse(value: &str) -> OllamaHost {
    let value = value.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest) = match value.split_once("://") {
        Some(parts) => parts,
        None if value == "ollama.com" => ("https", value),
        None => ("", value),
    };
    let https = scheme.eq_ignore_ascii_case("https");
    let default_port = if https {
        HTTPS_PORT
    } else if scheme.eq_ignore_ascii_case("http") {
        HTTP_PORT
    } else {
        OLLAMA_PORT
    };
    // The user part may hold a password, and a password may hold any character, even `/` or `@`.
    let rest = rest.rsplit('@').next().unwrap_or(rest);
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = split_port(authority).unwrap_or((authority, ""));
    let host = match host.trim_matches(['[', ']']) {
        "" | "0.0.0.0" => "127.0.0.1",
        "::" => "::1",
        host => host,
    };
    OllamaHost {
        https,
        host: printable(host),
        port: port.parse().unwrap_or(default_port),
        prefix: printable(path.trim_end_matches('/')),
    }
}

/// The host and the port. `None` without a port, as where the last colon is part of an address.
fn split_port(authority: &str) -> Option<(&str, &str)> {
    let (host, port) = authority.rsplit_once(':')?;
    let is_bracketed = host.starts_with('[') && host.ends_with(']');
    (is_bracketed || !host.contains(':')).then_some((host, port))
}

/// What goes into a request line or a header must not be able to end it.
fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_ascii_graphic() { c } else { '?' })
        .collect()
}

impl OllamaHost {
    pub fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_ollamas_rules() {
        let cases = [
            ("", "127.0.0.1:11434"),
            (" \"0.0.0.0\" ", "127.0.0.1:11434"),
            (":1234", "127.0.0.1:1234"),
            ("http://box", "box:80"),
            ("https://box/", "tls box:443"),
            ("ollama.com", "tls ollama.com:443"),
            ("box:99999", "box:11434"),
            ("::1", "[::1]:11434"),
            ("[::1]", "[::1]:11434"),
            ("[::]:8/a/b/", "[::1]:8/a/b"),
            ("http://bob:secret@box:1", "box:1"),
            ("bob:se/cr@et@box", "box:11434"),
            ("https://token@[::1]/a", "tls [::1]:443/a"),
        ];
        for (value, expected) in cases {
            let host = parse(value);
            assert_eq!(
                format!(
                    "{}{}{}",
                    if host.https { "tls " } else { "" },
                    host.authority(),
                    host.prefix
                ),
                expected
            );
        }
        crate::fuzz::check_text(&cases.map(|(value, _)| value), parse);
    }
}
