//! Reads the counters of many processes in one job on a lane.
//!
//! `stat` and `io` wait for a lock that a process holds throughout `exec`, where a driver or a file
//! system can keep it for ever. Such a process costs only its own figures.

use crate::kernel::process::{self, Stat, StatFile};
use crate::kernel::{load, scheduling};
use crate::os::lanes::Lanes;
use crate::os::polled::{Keep, Polled, Poller};
use crate::os::reader::{LockGroup, ProcessFolder, ReadError, Reader};
use crate::snapshot::activity::IoBytes;
use crate::units::{Bytes, Pid};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long one read may take before the sample goes on without it.
pub const TIMEOUT: Duration = Duration::from_millis(100);
/// Stuck lanes are replaced meanwhile, so this runs out only if no thread can be started.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Processes hang one by one, so a single group would give up on all of them too soon. This many
/// groups still bound the number of stuck threads.
const LOCK_GROUPS: Pid = 32;

/// What is kept of a process from one reading to the next.
#[derive(Clone, Default)]
pub struct ProcessFiles {
    /// The name in its `stat`.
    pub comm: Arc<[u8]>,
    stat: Polled,
    io: Polled,
    schedstat: Polled,
    /// How many page faults it had had when its peak was last read.
    faults_at_peak: Option<u64>,
}

impl ProcessFiles {
    pub fn close(&mut self) {
        self.stat = Polled::default();
        self.io = Polled::default();
        self.schedstat = Polled::default();
    }
}

/// What to read of one process.
pub struct Question {
    pub pid: Pid,
    pub files: ProcessFiles,
    pub keep: Keep,
    /// Otherwise only `stat` is read.
    pub with_all_counters: bool,
}

/// What one process has used so far.
pub struct Counters {
    pub stat: Stat,
    pub io: Option<IoBytes>,
    /// For how long its main thread has waited for a CPU.
    pub queued_ns: Option<u64>,
    /// The kernel's peak of its RSS; `None` if that cannot have changed.
    pub peak_rss: Option<Bytes>,
    pub files: ProcessFiles,
}

/// The counters of one process, or why there are none.
pub type Answer = Result<Counters, ReadError>;

/// All that one job has read.
#[derive(Default)]
pub struct Answers {
    /// One for each question.
    pub processes: Vec<Answer>,
    /// The PID that the kernel handed out last, if that was asked.
    pub newest_pid: Option<Pid>,
    pub loadavg: Polled,
}

/// Reads the processes in order, and then `loadavg` if it is given.
pub fn ask(lanes: &Lanes, questions: Vec<Question>, loadavg: Option<Polled>) -> Answers {
    let count = questions.len();
    if count == 0 && loadavg.is_none() {
        return Answers::default();
    }
    let read = move |reader: &mut Reader| {
        let mut poller = Poller::default();
        let mut answers = Answers::default();
        answers.processes.reserve_exact(count);
        for question in &questions {
            let mut digits = itoa::Buffer::new();
            let group = LockGroup::of("process", digits.format(question.pid % LOCK_GROUPS));
            let answer = reader.in_group(group, |reader| question.answer(reader, &mut poller));
            answers.processes.push(answer);
        }
        if let Some(file) = &loadavg {
            answers.loadavg = file.clone();
            let text = poller.read(reader, &mut answers.loadavg, "proc", "loadavg", Keep::Open);
            answers.newest_pid = text.ok().and_then(load::newest_pid);
        }
        answers
    };
    let answers = lanes.run(Instant::now() + LONGEST_WAIT, &mut Vec::new(), read);
    let mut answers = answers.unwrap_or_default();
    answers
        .processes
        .resize_with(count, || Err(ReadError::Skipped));
    answers
}

impl Question {
    fn answer(&self, reader: &mut Reader, poller: &mut Poller) -> Answer {
        let folder = ProcessFolder::new(self.pid);
        let mut files = self.files.clone();
        let bytes = poller.read(reader, &mut files.stat, &folder, "stat", self.keep)?;
        let StatFile { comm, stat } = process::stat(bytes).ok_or(ReadError::Garbled)?;
        if *comm != *files.comm {
            files.comm = comm.into();
        }
        let mut io = None;
        let mut queued_ns = None;
        let mut peak_rss = None;
        if self.with_all_counters {
            // Memory becomes resident by page faults, and `status` costs more than the other files.
            if files.faults_at_peak.replace(stat.faults) != Some(stat.faults) {
                let mut file = Polled::default();
                let status = poller.read(reader, &mut file, &folder, "status", Keep::Closed);
                peak_rss = status
                    .ok()
                    .and_then(|bytes| process::status(bytes).peak_resident);
            }
            let schedule = poller
                .read(
                    reader,
                    &mut files.schedstat,
                    &folder,
                    "schedstat",
                    self.keep,
                )
                .ok()
                .and_then(scheduling::schedstat);
            queued_ns = schedule.map(|schedule| schedule.queued_ns);
            match poller.read(reader, &mut files.io, &folder, "io", self.keep) {
                Ok(bytes) => io = process::io(bytes),
                Err(ReadError::Skipped) => return Err(ReadError::Skipped),
                Err(_) => {}
            }
        }
        Ok(Counters {
            stat,
            io,
            queued_ns,
            peak_rss,
            files,
        })
    }
}
