//! Turns a kernel log, in whatever form it was saved or pasted, into plain lines: only the
//! kernel's, oldest first, and each once.

mod order;
mod paste;
mod records;
mod transcript;

use crate::os::lines::LONGEST_LINE;
use crate::time::Timestamp;
use records::{Records, Taken};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use transcript::Transcript;

/// The order of the lines is known only at the end, so they are all held in memory.
const MAX_KERNEL_BYTES: usize = 512 << 20;

/// Xorg stamps its lines just as dmesg does.
const XORG_BANNER: &str = "X.Org X Server";

/// Why a file cannot be read as a kernel log.
pub enum Failure {
    Read(io::Error),
    /// What is wrong with the log, in words that follow its name.
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Read(error)
    }
}

/// A log without a line of the kernel's is refused, so that it cannot count as a clean one.
pub fn read(source: Box<dyn Read>, now: Timestamp) -> Result<Vec<String>, Failure> {
    let mut source = as_utf8(source)?;
    let mut records = Records::default();
    let mut transcript = Transcript::new(now);
    let mut garbled_lines = 0;
    let mut bytes = Vec::new();
    while read_line(&mut source, &mut bytes)? {
        if records.read_binary_field(&bytes, &mut source)? {
            continue;
        }
        // A crash leaves a run of NULs in a log. Scattered ones mean that it is not text.
        let leading_nuls = bytes.iter().take_while(|&&byte| byte == 0).count();
        let pieces = bytes[leading_nuls..].split(|&byte| byte == 0);
        if pieces.filter(|piece| !piece.is_empty()).count() > 2 {
            garbled_lines += 1;
            continue;
        }
        let text = paste::plain_text(&bytes);
        if text.starts_with(XORG_BANNER) && transcript.bytes == 0 {
            return refuse("is a log of Xorg, and not of the kernel");
        }
        for line in text.trim_end().split('\r').map(paste::unquoted) {
            let taken = records.take(line).map_err(Failure::Refused)?;
            transcript.add_all(records.finished());
            if taken == Taken::No {
                transcript.add(line);
            }
        }
        if transcript.bytes > MAX_KERNEL_BYTES {
            return refuse("holds over 512 MiB of kernel messages; pipe its end through tail");
        }
    }
    records.close();
    transcript.add_all(records.finished());

    let lines = order::oldest_first_and_once(transcript.finish());
    if garbled_lines > lines.len() / 4 {
        refuse("is not UTF-8 text; if it is compressed or UTF-16, pipe it through zcat or iconv")
    } else if lines.is_empty() {
        refuse("holds no kernel messages; give it the output of `dmesg` or `journalctl -k`")
    } else {
        Ok(lines)
    }
}

fn refuse<T>(cause: &str) -> Result<T, Failure> {
    Err(Failure::Refused(cause.into()))
}

/// False at the end. `Lines` will not do here, because the journal's export has binary parts.
fn read_line(source: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let length = source
        .take(LONGEST_LINE as u64 + 1)
        .read_until(b'\n', line)?;
    if length > LONGEST_LINE {
        return Err(io::Error::other("a line is longer than 16 MiB"));
    }
    Ok(length > 0)
}

const MAX_UTF16_BYTES: usize = 256 << 20;
const LONGEST_SIGNATURE: u64 = 8;

/// Files that are not text, and how to get the text out of each.
const SIGNATURES: [(&[u8], &str); 8] = [
    (b"\x1f\x8b", "it is compressed; pipe it through zcat"),
    (b"\xfd7zXZ", "it is compressed; pipe it through xzcat"),
    (
        b"\x28\xb5\x2f\xfd",
        "it is compressed; pipe it through zstdcat",
    ),
    (b"BZh", "it is compressed; pipe it through bzcat"),
    (
        b"\x04\x22\x4d\x18",
        "it is compressed; pipe it through lz4cat",
    ),
    (b"PK\x03\x04", "it is a compressed archive; unzip it first"),
    (
        b"LPKSHHRH",
        "it is a binary journal; pipe it through journalctl _TRANSPORT=kernel --file",
    ),
    (
        b"\xff\xfe\0\0",
        "it is UTF-32; pipe it through iconv -f UTF-32",
    ),
];

/// What the first bytes of a file say about the rest.
pub fn as_utf8(mut source: Box<dyn Read>) -> io::Result<Box<dyn BufRead>> {
    let mut bytes = Vec::new();
    source
        .by_ref()
        .take(LONGEST_SIGNATURE)
        .read_to_end(&mut bytes)?;
    if let Some((_, advice)) = SIGNATURES
        .iter()
        .find(|(start, _)| bytes.starts_with(start))
    {
        return Err(io::Error::other(*advice));
    }
    // PowerShell and Notepad save UTF-16, with a byte order mark.
    let code_unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return Ok(Box::new(BufReader::new(Cursor::new(bytes).chain(source)))),
    };
    source
        .take(MAX_UTF16_BYTES as u64)
        .read_to_end(&mut bytes)?;
    if bytes.len() > MAX_UTF16_BYTES {
        return Err(io::Error::other(
            "it is over 256 MiB of UTF-16; pipe it through iconv",
        ));
    }
    let units = Vec::from_iter(
        bytes
            .chunks_exact(2)
            .map(|pair| code_unit([pair[0], pair[1]])),
    );
    Ok(Box::new(Cursor::new(
        String::from_utf16_lossy(&units).into_bytes(),
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_mutation() {
        let valid: [&[u8]; 6] = [
            b"> [Feb28 12:00] NVRM: a\n> [  +0.5] b\r\n\x1b[1m`[2.0]\xc2\xa0c`\ndmesg:\n[1.0] b\n",
            b"__CURSOR=s\n_TRANSPORT=kernel\nMESSAGE\n\x03\0\0\0\0\0\0\0a\nb\n\nMESSAGE=c\n",
            b"Mon 2024-05-20 02:46:53 UTC [s=1;t=5]\n    MESSAGE=a\n            b\n",
            b"data: {\"MESSAGE\":[65],\"PRIORITY\":\"3\"}\n{\n\"pri\": 3,\n\"msg\": \"a\"\n}\n",
            b"May 20 02:00:09 box kernel: a\nMay 20 02:00:01 box kernel: [1.0] b\n  c\n",
            b"\xff\xfe[\x001\x00]\x00 \x00a\x00",
        ];
        crate::fuzz::check(&valid, |bytes| {
            read(
                Box::new(io::Cursor::new(bytes.to_vec())),
                Timestamp::default(),
            )
            .is_ok()
        });
    }
}
