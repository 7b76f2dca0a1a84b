//! The processes that a long run has folded, for `--json`, which lists every one in order of
//! weight.
//!
//! A week can have a million of them, so each is packed into some fifty bytes.

use super::summary::{ProcessSummary, UsageTotals};
use crate::recording::builder::Listener;
use crate::recording::run::{RecordedProcess, Run};
use crate::units::Bytes;

/// The packed processes, in the order in which they were folded.
#[derive(Default)]
pub struct FoldedProcesses {
    bytes: Vec<u8>,
    /// Where each process begins in `bytes`.
    starts: Vec<usize>,
}

impl Listener for FoldedProcesses {
    fn before_folding(&mut self, run: &Run, process: &RecordedProcess) {
        self.push(process, UsageTotals::of(run, process));
    }
}

impl FoldedProcesses {
    /// Visits these and `others`, which are in order already, with the heaviest first.
    pub fn merge_with(
        mut self,
        others: &[ProcessSummary<'_>],
        visit: &mut dyn FnMut(&ProcessSummary<'_>),
    ) {
        let bytes = &self.bytes;
        let rank = |start: usize| {
            let mut packed = Unpacker(&bytes[start..]);
            let is_recorded = packed.flag();
            packed.usage().rank(is_recorded)
        };
        self.starts.sort_by_key(|&start| rank(start));
        let mut others = others.iter().peekable();
        for &start in &self.starts {
            let is_earlier = |other: &&ProcessSummary<'_>| {
                other.usage.rank(other.process.is_recorded) <= rank(start)
            };
            while let Some(other) = others.next_if(is_earlier) {
                visit(other);
            }
            let (process, usage) = Unpacker(&bytes[start..]).process();
            visit(&ProcessSummary {
                process: &process,
                usage,
            });
        }
        others.for_each(visit);
    }

    /// What decides the order comes first, so that sorting need not unpack the rest.
    fn push(&mut self, process: &RecordedProcess, usage: UsageTotals) {
        self.starts.push(self.bytes.len());
        let size = |bytes: Option<Bytes>| bytes.map(|bytes| bytes.0);
        // The bits of a round number end in zeros, which take no room once they come first.
        let real = |number: Option<f64>| number.map(|number| number.to_bits().swap_bytes());
        let figures = [
            Some(process.is_recorded.into()),
            size(usage.peak_gpu_memory),
            size(usage.peak_rss),
            real(usage.gpu_seconds),
        ];
        for number in figures.into_iter().chain(usage.counters.map(real)) {
            self.push_number(number);
        }
        for number in [
            Some(process.pid.into()),
            process.parent.map(u64::from),
            process.rank.map(u64::from),
            Some(process.start as u64),
            process
                .end
                .map(|end| end.wrapping_sub(process.start) as u64),
            Some(process.has_exited.into()),
            Some(process.is_tracked.into()),
        ] {
            self.push_number(number);
        }
        self.push_text(process.user.as_deref());
        self.push_text(process.owner.as_deref());
        for name in &process.names {
            self.push_text(Some(&name.text));
            self.push_number(Some(name.since.wrapping_sub(process.start) as u64));
        }
        self.push_text(None);
    }

    /// Seven bits a byte, lowest first. 0 stands for `None`, and any number is one more than
    /// itself.
    fn push_number(&mut self, number: Option<u64>) {
        let mut rest = number.map_or(0, |number| u128::from(number) + 1);
        while rest >= 0x80 {
            self.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.bytes.push(rest as u8);
    }

    fn push_text(&mut self, text: Option<&str>) {
        self.push_number(text.map(|text| text.len() as u64));
        self.bytes.extend(text.unwrap_or_default().as_bytes());
    }
}

/// Reads what [`FoldedProcesses::push`] wrote, in the same order.
struct Unpacker<'a>(&'a [u8]);

impl Unpacker<'_> {
    fn number(&mut self) -> Option<u64> {
        let length = self.0.iter().position(|&byte| byte < 0x80)? + 1;
        let digits = self.0.split_off(..length)?.iter().rev();
        let number = digits.fold(0, |number, &byte| number << 7 | u128::from(byte & 0x7f));
        Some(number.checked_sub(1)? as u64)
    }

    fn flag(&mut self) -> bool {
        self.number() == Some(1)
    }

    fn text(&mut self) -> Option<String> {
        let length = self.number()? as usize;
        Some(String::from_utf8_lossy(self.0.split_off(..length)?).into())
    }

    fn real(&mut self) -> Option<f64> {
        self.number().map(|bits| f64::from_bits(bits.swap_bytes()))
    }

    fn usage(&mut self) -> UsageTotals {
        UsageTotals {
            peak_gpu_memory: self.number().map(Bytes),
            peak_rss: self.number().map(Bytes),
            gpu_seconds: self.real(),
            counters: std::array::from_fn(|_| self.real()),
        }
    }

    fn process(mut self) -> (RecordedProcess, UsageTotals) {
        let is_recorded = self.flag();
        let usage = self.usage();
        let mut process = RecordedProcess {
            is_recorded,
            pid: self.number().unwrap_or(0) as u32,
            parent: self.number().map(|pid| pid as u32),
            rank: self.number().map(|rank| rank as u32),
            start: self.number().unwrap_or(0) as i64,
            ..RecordedProcess::default()
        };
        process.end = self
            .number()
            .map(|length| process.start.wrapping_add(length as i64));
        process.has_exited = self.flag();
        process.is_tracked = self.flag();
        process.user = self.text();
        process.owner = self.text();
        while let Some(name) = self.text() {
            let since = process
                .start
                .wrapping_add(self.number().unwrap_or(0) as i64);
            process.rename(since, name);
        }
        (process, usage)
    }
}
