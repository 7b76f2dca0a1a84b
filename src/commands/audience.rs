//! Who may see a recording that is served. It holds stacks and the names of files, and only its
//! owner may read it on the disk.

use crate::os::{self, files};
use crate::pipeline::caller;
use crate::wire::http_server::Request;
use std::path::PathBuf;

const KEY_BYTES: usize = 16;

/// Those who could read the file, and those who know the key.
pub struct Audience {
    recording: PathBuf,
    /// It is the first part of the path in the address that `serve` prints.
    pub key: String,
}

impl Audience {
    pub fn of(recording: PathBuf) -> Result<Audience, String> {
        let mut bytes = [0; KEY_BYTES];
        os::fill_randomly(&mut bytes)
            .map_err(|errno| format!("cannot make a key: {}", os::reason(errno)))?;
        Ok(Audience {
            recording,
            key: format!("{:032x}", u128::from_le_bytes(bytes)),
        })
    }

    pub fn admits(&self, request: &Request<'_>) -> bool {
        // The time that this takes does not tell how much of a guess was right.
        let is_right = |given: &str| {
            given
                .bytes()
                .zip(self.key.bytes())
                .fold(0, |differences, (one, other)| differences | (one ^ other))
                == 0
        };
        split_key(request.path).0.is_some_and(is_right)
            || caller::user_at_other_end(request.server, request.client)
                .is_some_and(|uid| files::is_open_to(&self.recording, uid))
    }
}

/// The key that a path begins with, right or wrong, and the rest of the path. A page that has
/// outlived its server still has the old key, and its owner needs none.
pub fn split_key(path: &str) -> (Option<&str>, &str) {
    match path.split_at_checked(1 + KEY_BYTES * 2) {
        Some((key, rest))
            if rest.starts_with('/')
                && key.starts_with('/')
                && key[1..].bytes().all(|byte| byte.is_ascii_hexdigit()) =>
        {
            (Some(&key[1..]), rest)
        }
        _ => (None, path),
    }
}
