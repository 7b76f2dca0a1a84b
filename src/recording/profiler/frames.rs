//! Reads the frames of all the profiler's probes into one run.

use super::catalog::Catalog;
use super::clocks::{Clocks, Domain};
use super::probe::ProbeKind;
use super::processes::PidIndex;
use super::samples::SampleReader;
use super::schema;
use crate::recording::builder::RunBuilder;
use crate::recording::run::Mark;
use crate::wire::protobuf::ProtoMessage;
use std::collections::BTreeMap;

const EARLIEST_FORMAT: &str = "is in the earliest format of cupti_profiler, whose fields mean \
                               other things; record it again with a later release";

/// A machine has no more GPUs than this, whatever a damaged file says.
const MAX_GPUS: u64 = 256;

struct SampleCounts {
    kept: u64,
    lost: u64,
}

/// Adds one frame after another to a run.
pub struct FrameReader {
    clocks: Clocks,
    pids: PidIndex,
    /// By the GPU's index.
    sample_counts: BTreeMap<u64, SampleCounts>,
    pub samples: SampleReader,
}

impl FrameReader {
    pub fn new(catalog: Catalog) -> FrameReader {
        FrameReader {
            clocks: Clocks::default(),
            pids: PidIndex::default(),
            sample_counts: BTreeMap::new(),
            samples: SampleReader::new(catalog),
        }
    }

    /// The error is meant to follow the file's name.
    pub fn add(
        &mut self,
        builder: &mut RunBuilder<'_>,
        kind: ProbeKind,
        frame: ProtoMessage<'_>,
    ) -> Result<(), String> {
        let header = frame.message(schema::frame::HEADER);
        // The earliest format has the hostname in the place of the header.
        let is_text = !header.bytes().is_empty() && header.bytes().iter().all(u8::is_ascii_graphic);
        if kind != ProbeKind::Events && is_text {
            return Err(EARLIEST_FORMAT.into());
        }
        self.clocks.align(kind, header, builder.run.origin);
        match kind {
            ProbeKind::Events => {
                for buffer in frame.list(schema::frame::EVENT_BUFFERS) {
                    self.add_marks(builder, buffer);
                }
            }
            ProbeKind::Gpu => {
                for gpu in frame.list(schema::frame::GPUS) {
                    self.samples.add_gpu(gpu);
                }
                for decoding in frame.list(schema::frame::GPU_DECODING) {
                    self.count_samples(decoding);
                }
            }
            ProbeKind::System | ProbeKind::Disk => {
                for process in frame.list(schema::frame::PROCESSES) {
                    let index = self.pids.add(builder, &mut self.clocks, process);
                    if kind == ProbeKind::System {
                        let nanoseconds = process.unsigned(schema::process::CPU_BEFORE_TRACKING);
                        self.samples.early_cpu.announce(index, nanoseconds);
                    }
                }
            }
        }
        self.samples
            .add_frame(builder, &mut self.clocks, &mut self.pids, kind, frame);
        Ok(())
    }

    fn count_samples(&mut self, decoding: ProtoMessage<'_>) {
        let gpu = decoding.unsigned(schema::decoding::GPU);
        let counts = SampleCounts {
            kept: decoding.unsigned(schema::decoding::SAMPLES_KEPT),
            lost: decoding.unsigned(schema::decoding::SAMPLES_LOST),
        };
        if gpu < MAX_GPUS && counts.lost > 0 {
            self.sample_counts.insert(gpu, counts);
        }
    }

    /// Says what the totals lack.
    pub fn describe_losses(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (gpu, &SampleCounts { kept, lost }) in &self.sample_counts {
            let all = kept.saturating_add(lost);
            notes.push(format!(
                "The profiler lost {lost} of {all} samples of GPU {gpu}. \
                 They are gaps, and are not in the totals."
            ));
        }
        notes.extend(self.samples.early_cpu.describe_uncounted());
        notes
    }

    fn add_marks(&mut self, builder: &mut RunBuilder<'_>, buffer: ProtoMessage<'_>) {
        let domain = match buffer.unsigned(schema::event_buffer::DOMAIN) {
            schema::domain::GPU => Domain::Gpu,
            _ => Domain::Host,
        };
        for region in buffer.list(schema::event_buffer::REGIONS) {
            let start = self
                .clocks
                .tick(domain, region.unsigned(schema::mark::START));
            let end = match region.unsigned(schema::mark::END) {
                0 => None,
                end_ns => Some(self.clocks.tick(domain, end_ns).max(start)),
            };
            builder.run.marks.push(Mark {
                name: region.name(schema::mark::NAME),
                is_region: true,
                start,
                end,
                is_cut_off: false,
            });
        }
        for event in buffer.list(schema::event_buffer::EVENTS) {
            let start = self
                .clocks
                .tick(domain, event.unsigned(schema::mark::START));
            builder.run.marks.push(Mark {
                name: event.name(schema::mark::NAME),
                is_region: false,
                start,
                end: None,
                is_cut_off: false,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{page, summary::Summary};

    /// A length-delimited field of fewer than 128 bytes.
    fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
        let content = parts.concat();
        let mut bytes = vec![number << 3 | 2, content.len() as u8];
        bytes.extend(content);
        bytes
    }

    #[test]
    fn survives_mutation() {
        let names = |scope: u8, name: &[u8]| {
            field(
                2,
                &[&[8, scope], &field(2, &[name]), &field(2, &[b"x__y.avg.z"])],
            )
        };
        let sample = |number| {
            field(
                number,
                &[
                    b"\x08\xff\xff\x7f\x10\x07",
                    &field(3, &[&1.5f64.to_le_bytes(), &2f64.to_le_bytes()]),
                ],
            )
        };
        let frame = [
            field(
                1,
                &[
                    b"\x10\x64\x18\x02",
                    &field(4, &[b"\x08\x05\x10\x09\x18\x03"]),
                ],
            ),
            names(3, b"proc__rss_bytes"),
            names(4, b"pcie__read_bytes.sum.per_second"),
            field(
                3,
                &[
                    b"\x08\x07\x30\x7f\x48\x01\x50\x09",
                    &field(11, &[b"\x08\x02\x12\x01a"]),
                ],
            ),
            [sample(4), sample(5), sample(6)].concat(),
        ];
        crate::fuzz::check(&[frame.concat()], |bytes| {
            let mut reader = FrameReader::new(Catalog::new(ProtoMessage::default()));
            let mut builder = RunBuilder::default();
            if let Some(frame) = ProtoMessage::parse(bytes) {
                for kind in (1..=4).filter_map(ProbeKind::numbered) {
                    let _ = reader.add(&mut builder, kind, frame);
                }
            }
            builder.run.notes.extend(reader.describe_losses());
            reader.samples.close_all(&mut builder);
            page::data(&Summary::of(&builder.run), Default::default())
        });
    }
}
