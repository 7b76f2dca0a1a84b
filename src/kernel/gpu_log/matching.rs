//! Looks for the phrases of a table in a line.
//!
//! Every snapshot reads the kernel log, and each line of a GPU driver is held against some three
//! hundred phrases. So a phrase is searched for only if the line has two runs of four letters that
//! the phrase has too.

/// Runs of four letters are hashed to this many bits.
const HASH_BITS: u32 = 13;
const RUN_LENGTH: usize = 4;
const WILDCARDS: [char; 2] = ['%', '@'];

/// A line, ready to be searched.
pub struct Text {
    pub lower: String,
    /// A bit for each run of four letters in `lower`.
    runs: [u64; (1 << HASH_BITS) / 64],
}

/// A phrase that was found.
pub struct Match {
    /// Where the subject starts in the text, if the phrase has one.
    pub subject_at: Option<usize>,
}

/// Phrases in the order in which they are tried, each with what it means.
pub struct Table<T> {
    rows: Vec<Row<T>>,
}

struct Row<T> {
    phrase: &'static str,
    meaning: T,
    /// The hashes of the first and the last run in the phrase's longest literal part.
    anchors: [usize; 2],
}

fn hash(run: &[u8]) -> usize {
    let word = u32::from_le_bytes([run[0], run[1], run[2], run[3]]);
    (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - HASH_BITS)) as usize
}

impl Text {
    pub fn new(line: &str) -> Text {
        let mut text = Text {
            lower: line.to_ascii_lowercase(),
            runs: [0; (1 << HASH_BITS) / 64],
        };
        for bit in text.lower.as_bytes().windows(RUN_LENGTH).map(hash) {
            text.runs[bit / 64] |= 1 << (bit % 64);
        }
        text
    }

    fn may_have(&self, bit: usize) -> bool {
        self.runs[bit / 64] & (1 << (bit % 64)) != 0
    }

    fn find(&self, phrase: &str) -> Option<Match> {
        let mut position = 0;
        let mut subject_at = None;
        for piece in phrase.split_inclusive(WILDCARDS) {
            let literal = piece.trim_end_matches(WILDCARDS);
            position += self.lower[position..].find(literal)? + literal.len();
            if piece.ends_with('@') {
                subject_at = Some(position);
            }
        }
        Some(Match { subject_at })
    }
}

impl<T: Copy> Table<T> {
    /// Each phrase must have four characters in a row that are no wildcards.
    pub fn new(phrases: impl IntoIterator<Item = (&'static str, T)>) -> Table<T> {
        let row = |(phrase, meaning): (&'static str, T)| {
            let longest = phrase.split(WILDCARDS).max_by_key(|part| part.len());
            let longest = longest.unwrap_or(phrase).as_bytes();
            Row {
                phrase,
                meaning,
                anchors: [hash(longest), hash(&longest[longest.len() - RUN_LENGTH..])],
            }
        };
        Table {
            rows: phrases.into_iter().map(row).collect(),
        }
    }

    /// The meaning of the first phrase that the text has.
    pub fn first_in(&self, text: &Text) -> Option<(T, Match)> {
        self.rows
            .iter()
            .filter(|row| text.may_have(row.anchors[0]) && text.may_have(row.anchors[1]))
            .find_map(|row| Some((row.meaning, text.find(row.phrase)?)))
    }

    pub fn is_in(&self, text: &Text) -> bool {
        self.first_in(text).is_some()
    }
}

impl Table<()> {
    pub fn of(phrases: &[&'static str]) -> Table<()> {
        Table::new(phrases.iter().map(|&phrase| (phrase, ())))
    }
}
