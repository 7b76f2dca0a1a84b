//! Lines from a source of any length, which may still be growing.

use std::io::{self, BufRead, ErrorKind, Read};

const CHUNK: usize = 64 * 1024;
pub const LONGEST_LINE: usize = 16 << 20;

/// Splits a source into lines.
pub struct Lines {
    source: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet handed out.
    start: usize,
    end: usize,
    pub bytes_read: u64,
}

impl Lines {
    pub fn new(source: Box<dyn Read + Send>) -> Lines {
        Lines {
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            bytes_read: 0,
        }
    }

    /// The next whole line, without its end. After `None`, there may be more later.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        let mut searched = self.start;
        loop {
            // Unlike `position`, this searches several bytes at a time.
            let end = searched + (&self.buffer[searched..self.end]).skip_until(b'\n')?;
            if end > searched && self.buffer[end - 1] == b'\n' {
                let line = &self.buffer[self.start..end];
                self.start = end;
                return Ok(Some(line.trim_ascii_end()));
            }
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
            searched = self.end;
            if self.end > LONGEST_LINE {
                return Err(io::Error::other("a line is longer than 16 MiB"));
            }
            self.buffer
                .resize(self.buffer.len().max(self.end + CHUNK), 0);
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(None),
                Ok(count) => {
                    self.end += count;
                    self.bytes_read += count as u64;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                // `/dev/kmsg` reports overwritten records as a broken pipe, and then goes on.
                Err(error)
                    if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// What follows the last line end.
    pub fn unfinished(&self) -> &[u8] {
        self.buffer[self.start..self.end].trim_ascii_end()
    }

    /// Visits every line there is now, also a last one without an end.
    pub fn finish(mut self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        while let Some(line) = self.next()? {
            visit(line);
        }
        visit(self.unfinished());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_span_reads_and_lack_an_end() {
        let long = "x".repeat(3 * CHUNK);
        let mut seen = Vec::new();
        let source = io::Cursor::new(format!("a\r\n\n{long}\nlast"));
        Lines::new(Box::new(source))
            .finish(&mut |line| seen.push(line.len()))
            .unwrap();
        assert_eq!(seen, [1, 0, long.len(), 4]);
    }

    #[test]
    fn an_endless_line_is_an_error() {
        assert!(Lines::new(Box::new(io::repeat(b'x'))).next().is_err());
    }
}
