//! One followed process, as it was last read.

use crate::collect::polling::{Answer, Counters, ProcessFiles, Question};
use crate::kernel::process::Stat;
use crate::os::polled::Keep;
use crate::os::process_handle::ExitHandle;
use crate::os::reader::ReadError;
use crate::os::{self, clock};
use crate::snapshot::activity::IoBytes;
use crate::snapshot::process::ProcessInfo;
use crate::units::{Bytes, NANOSECONDS_PER_SECOND, Pid, ProcessId};
use std::sync::Arc;

/// The kernel counts resident pages for each CPU, and sums them up only now and then.
const PEAK_NOISE: Bytes = Bytes::mib(1);

/// Why a process is followed, weakest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// It is part of the whole machine, and is shown once it does something.
    Bystander,
    Holder,
    /// It computes on a GPU, or descends from a process that does.
    Job,
    /// The user named it, or it descends from such a process.
    Asked,
}

/// A process that the recorder samples.
pub struct Followed {
    pub pid: Pid,
    pub stat: Stat,
    pub interest: Interest,
    /// It is followed for its own sake, and not for its parent's.
    pub is_root: bool,
    /// It is the front, whose counters take in those of the orphans that it reaps.
    pub is_adopter: bool,
    /// It began after the sample before it was found, so all of its counters are new.
    pub is_newborn: bool,
    /// Its parent has waited for it. The next sample forgets it.
    pub is_gone: bool,
    /// It could not be read in this sample, so its figures are old. It has not ended for that.
    pub is_unread: bool,
    pub cpu_ns: u64,
    pub reaped_cpu_ns: u64,
    pub queued_ns: u64,
    pub io: Option<IoBytes>,
    /// A new peak of its RSS that came and went since the last sample.
    pub missed_peak: Option<Bytes>,
    /// The kernel's figure for the peak, as it was last read.
    peak_rss: Option<Bytes>,
    /// `None` while it is not shown.
    pub info: Option<Box<ProcessInfo>>,
    /// The info was read in this sample.
    pub has_new_info: bool,
    /// The rest is kept to tell how it ended.
    pub(super) last_rss: Bytes,
    pub(super) has_held_gpu: bool,
    pub(super) cgroup_file: Option<Arc<[u8]>>,
    pub(super) exit_handle: Option<ExitHandle>,
    is_end_told: bool,
    pub(super) wants_info: bool,
    pub(super) files: ProcessFiles,
}

impl Followed {
    pub(super) fn new(pid: Pid, stat: Stat, interest: Interest) -> Followed {
        Followed {
            pid,
            stat,
            interest,
            is_root: false,
            is_adopter: false,
            is_newborn: false,
            is_gone: false,
            is_unread: false,
            cpu_ns: 0,
            reaped_cpu_ns: 0,
            queued_ns: 0,
            last_rss: Bytes::ZERO,
            has_held_gpu: false,
            cgroup_file: None,
            exit_handle: None,
            is_end_told: false,
            io: None,
            missed_peak: None,
            peak_rss: None,
            info: None,
            has_new_info: false,
            wants_info: false,
            files: ProcessFiles::default(),
        }
    }

    pub fn id(&self) -> ProcessId {
        ProcessId {
            pid: self.pid,
            born: self.stat.start_ticks,
        }
    }

    pub fn rss(&self) -> Bytes {
        Bytes(self.stat.resident_pages.saturating_mul(os::page_size()))
    }

    pub fn has_followed_children(&self) -> bool {
        self.interest != Interest::Holder
    }

    /// Gives `Some` once, when it has ended. That holds its status, where the kernel tells it.
    pub(super) fn take_end(&mut self) -> Option<Option<i32>> {
        if self.is_end_told
            || self.interest == Interest::Bystander
            || !(self.is_gone || self.stat.has_ended())
        {
            return None;
        }
        self.is_end_told = true;
        // Whoever may read its I/O may see a zombie's status too.
        let of_zombie = (self.stat.has_ended()
            && (self.io.is_some() || self.stat.exit_status != 0))
            .then_some(self.stat.exit_status);
        Some(
            self.exit_handle
                .take()
                .and_then(|handle| handle.status())
                .or(of_zombie),
        )
    }

    pub(super) fn question(&self, keep: Keep) -> Question {
        Question {
            pid: self.pid,
            files: self.files.clone(),
            keep,
            with_all_counters: true,
        }
    }

    /// `cpu_ns` is its CPU clock, where that can be read.
    pub(super) fn update(&mut self, answer: Answer, cpu_ns: Option<u64>) -> Result<(), ReadError> {
        let Counters {
            stat,
            io,
            queued_ns,
            peak_rss,
            files,
        } = answer?;
        if stat.start_ticks != self.stat.start_ticks {
            // Another process has its PID by now.
            return Err(ReadError::Missing);
        }
        self.wants_info |= files.comm != self.files.comm;
        self.files = files;
        // It may have run on between the reading of its clock and its end.
        let final_ns = cpu_ns.filter(|_| stat.has_ended());
        let cpu_ns = final_ns
            .and_then(|_| clock::process_cpu_ns(self.pid))
            .or(cpu_ns);
        let in_ns = |ticks: u64| {
            ticks.saturating_mul((NANOSECONDS_PER_SECOND / clock::ticks_per_second()) as u64)
        };
        let cpu_ns = cpu_ns.unwrap_or(in_ns(stat.cpu_ticks)).max(self.cpu_ns);
        self.wants_info |= self.info.is_none() && cpu_ns > self.cpu_ns;
        self.stat = stat;
        self.cpu_ns = cpu_ns;
        self.reaped_cpu_ns = in_ns(stat.reaped_ticks);
        self.io = io.or(self.io);
        self.queued_ns = queued_ns.unwrap_or(self.queued_ns);
        if let Some(peak) = peak_rss {
            // An older process may have had its peak long ago. After `exec`, the figure starts anew.
            let earlier = self.peak_rss.replace(peak);
            let is_new = earlier.map_or(self.is_newborn, |earlier| earlier != peak);
            let was_missed = peak.0 > self.rss().max(self.last_rss).0.saturating_add(PEAK_NOISE.0);
            self.missed_peak = (is_new && was_missed).then_some(peak);
        }
        if stat.resident_pages > 0 {
            self.last_rss = self.rss();
        }
        Ok(())
    }
}
