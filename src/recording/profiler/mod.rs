//! Imports a run of `cupti_profiler`: a manifest, and beside it one file of frames for each probe.

mod catalog;
mod clocks;
mod early_cpu;
mod frames;
mod probe;
mod processes;
mod samples;
mod schema;

use super::builder::{KeptPoints, RunBuilder};
use super::selection::Coverage;
use super::{OnProgress, seconds};
use crate::os::{clock, files};
use crate::text;
use crate::time::Timestamp;
use crate::units::NANOSECONDS_PER_SECOND;
use crate::wire::protobuf::ProtoMessage;
use catalog::Catalog;
use frames::FrameReader;
use probe::ProbeFile;
use std::io::Read;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "session_metadata.pb";
const LARGEST_MANIFEST: u64 = 16 << 20;
const MAX_PROBES: usize = 16;

/// A profiler's run, and how far it has been read.
pub struct Importer {
    /// Of the manifest.
    path: PathBuf,
    start_unix_ns: u64,
    probes: Vec<ProbeFile>,
    frames: FrameReader,
}

/// The manifest that `path` is, or holds.
pub fn manifest_of(path: &Path) -> Option<PathBuf> {
    let candidate = if path.is_dir() {
        path.join(MANIFEST)
    } else {
        path.into()
    };
    let is_manifest = candidate.extension() == Some("pb".as_ref()) && candidate.is_file();
    is_manifest.then_some(candidate)
}

fn read_manifest(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    files::open(path)?
        .take(LARGEST_MANIFEST)
        .read_to_end(&mut bytes)
        .map_err(|error| files::failure("read", path, error))?;
    Ok(bytes)
}

/// Sets what the manifest says about the whole run.
fn describe_run(builder: &mut RunBuilder<'_>, manifest: ProtoMessage<'_>) {
    let unix_seconds =
        manifest.unsigned(schema::manifest::START_UNIX_NS) as f64 / NANOSECONDS_PER_SECOND;
    builder.run.origin = Timestamp {
        unix_seconds,
        offset_seconds: clock::local_offset(unix_seconds),
    };
    let hostname = manifest.name(schema::manifest::HOSTNAME);
    builder.run.hostname = Some(hostname).filter(|name| !name.is_empty());
    for check in manifest.list(schema::manifest::CHECKS) {
        if check.unsigned(schema::check::IS_DEGRADED) != 0 {
            builder.run.note(format!(
                "The profiler was limited by {}: {}. {}",
                check.name(schema::check::NAME),
                check.name(schema::check::OBSERVED),
                check.name(schema::check::CONSEQUENCE)
            ));
        }
    }
}

impl Importer {
    pub fn open(path: PathBuf, builder: &mut RunBuilder<'_>) -> Result<Importer, String> {
        let bytes = read_manifest(&path)?;
        let manifest = ProtoMessage::parse(&bytes).unwrap_or_default();
        let folder = path.parent().unwrap_or(".".as_ref());
        let mut probes = Vec::new();
        for entry in manifest.list(schema::manifest::PROBES).take(MAX_PROBES) {
            if let Some(probe) = ProbeFile::new(entry, folder) {
                builder.run.cost.probe(probe.kind.name()).hz =
                    entry.unsigned(schema::probe::HZ) as f64;
                probes.push(probe);
            }
        }
        if probes.is_empty() {
            return Err(format!(
                "{} is not the {MANIFEST} of a cupti_profiler run: it names no probe",
                text::path(&path)
            ));
        }
        describe_run(builder, manifest);
        let catalog = Catalog::new(manifest.message(schema::manifest::CATALOG));
        Ok(Importer {
            path,
            start_unix_ns: manifest.unsigned(schema::manifest::START_UNIX_NS),
            probes,
            frames: FrameReader::new(catalog),
        })
    }

    /// The profiler writes its manifest again when it stops, so only another start time means
    /// another run.
    pub fn is_replaced(&self) -> bool {
        let Ok(bytes) = read_manifest(&self.path) else {
            return false;
        };
        let Some(manifest) = ProtoMessage::parse(&bytes) else {
            return false;
        };
        manifest.unsigned(schema::manifest::START_UNIX_NS) != self.start_unix_ns
    }

    /// Reads the whole run once, because nothing else says when it ends.
    pub fn coverage(&self, origin: Timestamp) -> Coverage {
        let mut whole = RunBuilder::new(Default::default(), KeptPoints::None, None);
        // The real reading will report any error.
        if let Ok(mut importer) = Importer::open(self.path.clone(), &mut whole) {
            let _ = importer.advance(&mut whole, &mut |_, _| {});
        }
        let span = whole.run.span();
        Coverage {
            origin,
            start: origin.unix_seconds + seconds(span.start),
            end: origin.unix_seconds + seconds(span.end),
        }
    }

    /// Reads the frames that are new, and returns the bytes read in all.
    pub fn advance(
        &mut self,
        builder: &mut RunBuilder<'_>,
        progress: OnProgress<'_>,
    ) -> Result<u64, String> {
        let files = Vec::from_iter(self.probes.iter().map(ProbeFile::open));
        let total = files.iter().flatten().map(|file| file.size).sum();
        let mut done = self.probes.iter().map(|probe| probe.bytes_read).sum();
        for (probe, file) in self.probes.iter_mut().zip(files) {
            let Some(file) = file else { continue };
            let name = probe.file_name();
            while let Some(raw) = file.frame_at(probe.bytes_read) {
                match ProtoMessage::parse(&raw.bytes) {
                    Some(frame) => self
                        .frames
                        .add(builder, probe.kind, frame)
                        .map_err(|problem| format!("{name} {problem}"))?,
                    None => {
                        builder
                            .run
                            .note(format!("Skipped a damaged frame of {name}."));
                        self.frames.samples.close_probe(builder, probe.kind);
                    }
                }
                done += raw.end - probe.bytes_read;
                probe.bytes_read = raw.end;
                builder.run.cost.probe(probe.kind.name()).bytes = raw.end;
                progress(done, total);
            }
        }
        self.frames.samples.close_silent(builder);
        builder.run.cost.seconds = builder
            .run
            .extent
            .map_or(0.0, |extent| seconds(extent.length()));
        Ok(done)
    }

    /// The notes that the run gets if nothing more is written.
    pub fn pending_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for probe in &self.probes {
            let name = probe.file_name();
            match probe.open() {
                None => notes.push(format!("{name} is missing, so its probe is left out.")),
                Some(file) if file.size > probe.bytes_read => notes.push(format!(
                    "The last frame of {name} is torn. All before it is shown."
                )),
                Some(_) => {}
            }
        }
        notes.extend(self.frames.describe_losses());
        notes
    }

    pub fn finish(&mut self, builder: &mut RunBuilder<'_>) {
        for note in self.pending_notes() {
            builder.run.note(note);
        }
        self.frames.samples.close_all(builder);
        builder.run.has_ended = true;
    }
}
