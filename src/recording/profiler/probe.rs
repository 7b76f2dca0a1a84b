//! The profiler's probes, and the file of length-prefixed frames that each of them writes.

use super::schema;
use crate::text;
use crate::wire::protobuf::{ProtoMessage, varint};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LONGEST_VARINT: usize = 10;
const LARGEST_FRAME: u64 = 256 << 20;

/// What a probe measures.
#[derive(Clone, Copy, PartialEq)]
pub enum ProbeKind {
    Gpu,
    System,
    Disk,
    Events,
}

impl ProbeKind {
    pub const COUNT: usize = 4;

    pub fn numbered(number: u64) -> Option<ProbeKind> {
        match number {
            1 => Some(ProbeKind::Gpu),
            2 => Some(ProbeKind::System),
            3 => Some(ProbeKind::Disk),
            4 => Some(ProbeKind::Events),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            ProbeKind::Gpu => "GPU",
            ProbeKind::System => "system",
            ProbeKind::Disk => "disk",
            ProbeKind::Events => "events",
        }
    }
}

/// A probe's file, and how much of it has been read.
pub struct ProbeFile {
    pub kind: ProbeKind,
    /// Where the manifest says that the file is.
    stated_path: PathBuf,
    /// Beside the manifest, which is where the file is if the run has been moved.
    nearby_path: PathBuf,
    pub bytes_read: u64,
}

impl ProbeFile {
    /// Reads an entry of the manifest in `folder`. Returns `None` for an unknown kind of probe.
    pub fn new(entry: ProtoMessage<'_>, folder: &Path) -> Option<ProbeFile> {
        let file = entry.message(schema::probe::FILE).bytes();
        let file = Path::new(OsStr::from_bytes(file));
        Some(ProbeFile {
            kind: ProbeKind::numbered(entry.unsigned(schema::probe::KIND))?,
            stated_path: folder.join(file),
            nearby_path: folder.join(file.file_name().unwrap_or_default()),
            bytes_read: 0,
        })
    }

    /// How messages refer to the file.
    pub fn file_name(&self) -> String {
        text::path(&self.nearby_path)
    }

    pub fn open(&self) -> Option<FrameFile> {
        let paths = [&self.stated_path, &self.nearby_path];
        let path = paths.into_iter().find(|path| path.is_file())?;
        let file = File::open(path).ok()?;
        let size = file.metadata().ok()?.len();
        Some(FrameFile { file, size })
    }
}

/// That file while it is open.
pub struct FrameFile {
    file: File,
    /// When it was opened.
    pub size: u64,
}

/// One frame that has not been parsed.
pub struct RawFrame {
    pub bytes: Vec<u8>,
    /// The offset of the next frame.
    pub end: u64,
}

impl FrameFile {
    /// Returns `None` if the frame is not all there.
    pub fn frame_at(&self, offset: u64) -> Option<RawFrame> {
        let mut prefix = [0; LONGEST_VARINT];
        let count = self.file.read_at(&mut prefix, offset).ok()?;
        let (length, rest) = varint(&prefix[..count])?;
        let start = offset + (count - rest.len()) as u64;
        if length > LARGEST_FRAME || start + length > self.size {
            return None;
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, start).ok()?;
        Some(RawFrame {
            bytes,
            end: start + length,
        })
    }
}
