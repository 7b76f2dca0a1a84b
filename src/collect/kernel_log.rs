//! The machine's own kernel log.

use crate::os::lines::Lines;
use crate::os::reader::Reader;
use crate::os::reason;
use std::time::Instant;

/// The log, held open so that each record is read once.
pub struct KernelLog {
    lines: Lines,
    /// How long the last line was when it was handed out without its end. Only a file that stands
    /// for the log can have such a line.
    unfinished_length: usize,
}

impl KernelLog {
    /// The error is the reason in words.
    pub fn open(reader: &mut Reader) -> Result<KernelLog, String> {
        Ok(KernelLog {
            lines: reader.kernel_log().map_err(reason)?,
            unfinished_length: 0,
        })
    }

    /// Hands over the lines that have come since the last call. A log that grows faster than it can
    /// be read is left at `deadline`.
    pub fn read_new(
        &mut self,
        deadline: Instant,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<(), String> {
        const LINES_PER_LOOK_AT_CLOCK: usize = 256;
        for count in 1.. {
            let Some(line) = self.lines.next().map_err(reason)? else {
                break;
            };
            let was_visited = std::mem::take(&mut self.unfinished_length) == line.len();
            if !was_visited && !is_property(line) {
                visit(line);
            }
            if count % LINES_PER_LOOK_AT_CLOCK == 0 && Instant::now() > deadline {
                return Err("it grows faster than it can be read".into());
            }
        }
        let unfinished = self.lines.unfinished();
        if unfinished.len() != self.unfinished_length {
            self.unfinished_length = unfinished.len();
            visit(unfinished);
        }
        Ok(())
    }
}

/// The kernel adds such lines to a record that a device logged.
fn is_property(line: &[u8]) -> bool {
    line.starts_with(b" SUBSYSTEM=") || line.starts_with(b" DEVICE=")
}
