//! Turns the bytes that a terminal sends into keys (ECMA-48, section 5.4). An escape sequence is
//! read to its end, so that no part of an unknown one is taken for a key.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// Parameters beyond this length belong to no key that is known here.
const LONGEST_PARAMETERS: usize = 8;

/// A key that was pressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Character(char),
    /// It is text, and never a command.
    Pasted(char),
    Enter,
    Escape,
    Backspace,
    Tab,
    BackTab,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Ground,
    AfterEscape,
    /// An escape was taken for the key, but a slow link may still bring the rest of a sequence.
    AfterLoneEscape,
    /// After `ESC [` or `ESC O`.
    InSequence,
    /// Linux's console sends `ESC [ [` and a letter for F1 to F5.
    BeforeLastByte,
    /// In a terminal's report, which ends with BEL or `ESC \`.
    InString,
    InCharacter,
}

/// Keeps the start of a sequence until the rest comes.
#[derive(Default)]
pub struct Decoder {
    state: State,
    /// The parameters of a sequence, or the start of a character.
    pending: Vec<u8>,
    /// Between the marks that a terminal puts around pasted text.
    is_in_paste: bool,
}

/// How long to wait for more bytes before calling [`Decoder::give_up`].
#[derive(PartialEq)]
pub enum Waiting {
    Forever,
    /// The Escape key and the start of a sequence are the same byte.
    Briefly,
    ForSlowLink,
    ForEndOfPaste,
}

impl Decoder {
    pub fn waiting(&self) -> Waiting {
        match self.state {
            _ if self.is_in_paste => Waiting::ForEndOfPaste,
            State::Ground => Waiting::Forever,
            State::AfterEscape => Waiting::Briefly,
            _ => Waiting::ForSlowLink,
        }
    }

    pub fn give_up(&mut self) -> Option<Key> {
        if !std::mem::take(&mut self.is_in_paste) && self.state == State::AfterEscape {
            self.state = State::AfterLoneEscape;
            return Some(Key::Escape);
        }
        self.state = State::Ground;
        None
    }

    /// The keys of one read from the terminal.
    pub fn feed_all(&mut self, bytes: &[u8]) -> Vec<Key> {
        let mut keys = Vec::from_iter(bytes.iter().filter_map(|&byte| self.feed(byte)));
        // Not every terminal marks a paste. A `y` that comes in one piece with other text is a part
        // of that, and must not confirm a signal.
        let is_text =
            |key: &Key| matches!(key, Key::Character(character) if !"knyY".contains(*character));
        if keys.iter().any(is_text) {
            for key in &mut keys {
                if let Key::Character(letter @ ('y' | 'Y')) = *key {
                    *key = Key::Pasted(letter);
                }
            }
        }
        keys
    }

    fn feed(&mut self, byte: u8) -> Option<Key> {
        match self.decode(byte)? {
            key if !self.is_in_paste => Some(key),
            Key::Character(character) => Some(Key::Pasted(character)),
            _ => None,
        }
    }

    fn decode(&mut self, byte: u8) -> Option<Key> {
        let state = std::mem::take(&mut self.state);
        match (state, byte) {
            (_, ESCAPE) => {
                self.state = State::AfterEscape;
                return (state == State::AfterEscape).then_some(Key::Escape);
            }
            (State::AfterEscape | State::AfterLoneEscape, b'[' | b'O') => {
                self.pending.clear();
                self.state = State::InSequence;
            }
            (State::AfterEscape, b']' | b'P' | b'X' | b'^' | b'_') => self.state = State::InString,
            (State::InString, BELL) => {}
            (State::InString, _) => self.state = State::InString,
            // Alt with a key, the end of a string, or a function key of Linux's console.
            (State::AfterEscape | State::BeforeLastByte, _) => {}
            (State::InSequence, _) => return self.continue_sequence(byte),
            (State::InCharacter, 0x80..0xc0) => return self.continue_character(byte),
            (_, 0xc0..) => {
                self.pending.clear();
                return self.continue_character(byte);
            }
            _ => return plain_key(byte),
        }
        None
    }

    fn continue_sequence(&mut self, byte: u8) -> Option<Key> {
        match byte {
            b'[' if self.pending.is_empty() => self.state = State::BeforeLastByte,
            // rxvt ends its keys with Shift in `$`.
            b'$' if self.pending.len() <= 2 => {}
            b' '..=b'?' => {
                self.state = State::InSequence;
                if self.pending.len() < LONGEST_PARAMETERS {
                    self.pending.push(byte);
                }
            }
            b'~' if matches!(&self.pending[..], b"200" | b"201") => {
                self.is_in_paste = self.pending == b"200"
            }
            _ => return key_of_sequence(&self.pending, byte),
        }
        None
    }

    fn continue_character(&mut self, byte: u8) -> Option<Key> {
        self.pending.push(byte);
        match str::from_utf8(&self.pending) {
            Ok(text) => text.chars().next().map(Key::Character),
            Err(error) => {
                if error.error_len().is_none() {
                    self.state = State::InCharacter;
                }
                None
            }
        }
    }
}

fn plain_key(byte: u8) -> Option<Key> {
    Some(match byte {
        b'\r' | b'\n' => Key::Enter,
        b'\t' => Key::Tab,
        0x08 | 0x7f => Key::Backspace,

        b' '..=b'~' => Key::Character(byte.into()),
        _ => return None,
    })
}

/// Shift and Ctrl add a parameter after a semicolon, and change nothing here.
fn key_of_sequence(parameters: &[u8], last: u8) -> Option<Key> {
    let first = crate::text::bytes::before(parameters, b';');
    Some(match (first, last) {
        (b"" | b"1", b'A') => Key::Up,
        (b"" | b"1", b'B') => Key::Down,
        (b"" | b"1", b'C') => Key::Right,
        (b"" | b"1", b'D') => Key::Left,
        (b"" | b"1", b'H') | (b"1" | b"7", b'~') => Key::Home,
        (b"" | b"1", b'F') | (b"4" | b"8", b'~') => Key::End,
        (b"", b'Z') => Key::BackTab,
        (b"5", b'~') => Key::PageUp,
        (b"6", b'~') => Key::PageDown,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    #[test]
    fn pasted_text_is_never_keys() {
        let pasted = |text: &str| Vec::from_iter(text.chars().map(Key::Pasted));
        let mut decoder = Decoder::default();
        assert_eq!(decoder.feed_all(b"\x1b[200~ta"), pasted("ta"));
        assert_eq!(decoder.feed_all(b"sk\n\x1b[Ay\x1b[201~"), pasted("sky"));
        assert_eq!(
            decoder.feed_all(b"k\ty"),
            [Key::Character('k'), Key::Tab, Key::Character('y')]
        );
        assert_eq!(decoder.feed_all(b"sky")[2], Key::Pasted('y'));
    }

    fn keys(decoder: &mut Decoder, bytes: &[u8]) -> Vec<Key> {
        bytes
            .iter()
            .filter_map(|&byte| decoder.feed(byte))
            .collect()
    }

    #[test]
    fn each_terminals_spelling_is_known() {
        let typed = "\x1b[A\x1bOB\x1b[1;5H\x1b[7~\x1b[4~\x1b[6~\x1b[Zé\r";
        let expected = [
            Up,
            Down,
            Home,
            Home,
            End,
            PageDown,
            BackTab,
            Character('é'),
            Enter,
        ];
        assert_eq!(keys(&mut Decoder::default(), typed.as_bytes()), expected);
    }

    #[test]
    fn unknown_sequences_leave_nothing_behind() {
        for unknown in [
            "\x1bOQ",
            "\x1b[1;2Q",
            "\x1b[[B",
            "\x1b[24~",
            "\x1bq",
            "\x1b[3$",
            "\x1b[<0;100;200;300M",
            "\x1b]11;rgb:quit\x07",
            "\x1bP>|quick\x1b\\",
        ] {
            let typed = format!("{unknown}x");
            assert_eq!(
                keys(&mut Decoder::default(), typed.as_bytes()),
                [Character('x')]
            );
        }
    }

    #[test]
    fn a_sequence_that_a_slow_link_splits_does_not_quit() {
        let mut decoder = Decoder::default();
        decoder.feed(ESCAPE);
        assert_eq!(decoder.give_up(), Some(Escape));
        assert_eq!(keys(&mut decoder, b"OQq"), [Character('q')]);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&["a\x1b[1;5Aé\x1b]0;x\x07\x1bOP"], |bytes| {
            let mut decoder = Decoder::default();
            keys(&mut decoder, bytes);
            assert!(decoder.pending.len() <= LONGEST_PARAMETERS);
        });
    }
}
