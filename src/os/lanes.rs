//! Lasting threads that do the reading, so that a read which hangs in the kernel stops only its own
//! thread.
//!
//! A job is a function that can be run again. When its lane sits in one read for too long, that
//! file is marked as stuck and the job starts over on another lane, which skips the file.

use super::lock;
use super::reader::{Problem, ReadError, Reader};
use super::root::Root;
pub use super::stall::StuckRead;
use super::stall::{Progress, StuckReads};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const LANE_STACK: usize = 256 * 1024;
/// Most jobs take less time than starting a thread does. So beyond this many lanes, a job first
/// waits for one of them, and gets a new lane only after [`LONGEST_IN_QUEUE`].
const LANES_WITHOUT_WAITING: usize = 2;
const LONGEST_IN_QUEUE: Duration = Duration::from_millis(2);

/// Stores a job's result in its [`Task`].
type Delivery = Box<dyn FnOnce()>;

struct Job {
    work: Box<dyn Fn(&mut Reader) -> Delivery + Send + Sync>,
    root: Arc<Root>,
    timeout: Duration,
    /// The thread that started the job, which is woken when it is done.
    waiter: Thread,
    /// Lives as long as the job's [`Task`].
    interest: Weak<()>,
}

/// Set by whoever assigns a job, and cleared by the lane when it is free again.
type Inbox = Arc<Mutex<Option<Arc<Job>>>>;

struct Lane {
    thread: Thread,
    inbox: Inbox,
    progress: Arc<Progress>,
    seen_step: u64,
    seen_at: Instant,
    /// Its job has been started again on another lane.
    is_replaced: bool,
}

#[derive(Default)]
struct Pool {
    lanes: Mutex<Vec<Lane>>,
    /// Locked after `lanes`, and before an inbox.
    queue: Mutex<VecDeque<QueuedJob>>,
    stuck: Arc<StuckReads>,
}

struct QueuedJob {
    job: Arc<Job>,
    since: Instant,
}

#[derive(PartialEq)]
enum Placement {
    Started,
    /// No lane is free, and no thread can be started.
    Queued,
}

/// A handle on the lanes. Its clones share them, also across threads.
#[derive(Clone)]
pub struct Lanes {
    pool: Arc<Pool>,
    root: Arc<Root>,
    /// How long one read may take before the rest of its job goes on without it.
    timeout: Duration,
}

/// The result of a job, once there is one.
pub struct Task<T> {
    slot: Arc<Mutex<Option<Attempt<T>>>>,
    interest: Arc<()>,
}

/// One run of a job to its end.
struct Attempt<T> {
    value: T,
    problems: Vec<Problem>,
}

impl<T> Attempt<T> {
    fn skipped_files(&self) -> usize {
        self.problems
            .iter()
            .filter(|problem| problem.error == ReadError::Skipped)
            .count()
    }
}

impl<T> Task<T> {
    pub fn is_done(&self) -> bool {
        lock(&self.slot).is_some()
    }

    pub fn finish(self, problems: &mut Vec<Problem>) -> Option<T> {
        let mut attempt = lock(&self.slot).take()?;
        problems.append(&mut attempt.problems);
        Some(attempt.value)
    }
}

impl Lanes {
    pub fn new(root: Arc<Root>, timeout: Duration) -> Lanes {
        Lanes {
            pool: Arc::default(),
            root,
            timeout,
        }
    }

    /// The same lanes, for jobs that read another root or cannot wait as long.
    pub fn shared_with(&self, root: Arc<Root>, timeout: Duration) -> Lanes {
        Lanes {
            pool: self.pool.clone(),
            root,
            timeout,
        }
    }

    /// From now on, skips the files on which an earlier gpuwho is stuck, and reports them.
    pub fn inherit_hangs(&self, timeout: Duration) {
        self.pool.stuck.inherit(&self.root, timeout);
    }

    pub fn root(&self) -> &Arc<Root> {
        &self.root
    }

    pub fn start<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Reader) -> T + Send + Sync + 'static,
    ) -> Task<T> {
        let task = Task {
            slot: Arc::new(Mutex::new(None)),
            interest: Arc::default(),
        };
        let slot = task.slot.clone();
        self.submit(
            &task.interest,
            Box::new(move |reader| {
                let value = work(reader);
                let attempt = Attempt {
                    value,
                    problems: reader.take_problems(),
                };
                let slot = slot.clone();
                Box::new(move || {
                    // A lane that was replaced may turn out merely slow, and then has the fuller
                    // result.
                    let mut slot = lock(&slot);
                    if slot
                        .as_ref()
                        .is_none_or(|other| attempt.skipped_files() < other.skipped_files())
                    {
                        *slot = Some(attempt);
                    }
                })
            }),
        );
        task
    }

    /// Runs one job and waits for it; `None` if the deadline passes first.
    pub fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        problems: &mut Vec<Problem>,
        work: impl Fn(&mut Reader) -> T + Send + Sync + 'static,
    ) -> Option<T> {
        let task = self.start(work);
        self.wait(deadline, &|| task.is_done());
        task.finish(problems)
    }

    fn submit(&self, interest: &Arc<()>, work: Box<dyn Fn(&mut Reader) -> Delivery + Send + Sync>) {
        self.pool.assign_or_queue(Arc::new(Job {
            work,
            root: self.root.clone(),
            timeout: self.timeout,
            waiter: thread::current(),
            interest: Arc::downgrade(interest),
        }));
    }

    /// Waits until `is_done` holds, replacing stuck lanes meanwhile. False if the deadline came
    /// first.
    pub fn wait(&self, deadline: Instant, is_done: &dyn Fn() -> bool) -> bool {
        while !is_done() {
            let now = Instant::now();
            self.pool.replace_stuck_lanes(now);
            if now >= deadline {
                return false;
            }
            let next_look = self
                .pool
                .start_overdue_jobs(now)
                .unwrap_or(now + self.timeout / 8);
            thread::park_timeout(
                deadline
                    .min(next_look)
                    .saturating_duration_since(Instant::now()),
            );
        }
        true
    }

    /// Gives the lanes that were replaced until `deadline` to turn out merely slow.
    pub fn wait_for_replaced_lanes(&self, deadline: Instant) {
        let lanes = lock(&self.pool.lanes);
        let replaced = lanes.iter().filter(|lane| lane.is_replaced);
        let inboxes = Vec::from_iter(replaced.map(|lane| lane.inbox.clone()));
        drop(lanes);
        self.wait(deadline, &|| {
            inboxes.iter().all(|inbox| lock(inbox).is_none())
        });
    }

    pub fn stuck_reads(&self) -> Vec<StuckRead> {
        self.pool.stuck.longer_than(self.timeout)
    }

    /// Whether some lane is inside a read, and so might keep this process from ending.
    pub fn is_reading(&self) -> bool {
        lock(&self.pool.lanes)
            .iter()
            .any(|lane| lane.progress.is_reading())
    }
}

impl Pool {
    fn assign_or_queue(self: &Arc<Pool>, job: Arc<Job>) {
        let lanes = lock(&self.lanes);
        let mut queue = lock(&self.queue);
        if lanes.len() >= LANES_WITHOUT_WAITING
            && lanes.iter().all(|lane| lock(&lane.inbox).is_some())
        {
            queue.push_back(QueuedJob {
                job,
                since: Instant::now(),
            });
            return;
        }
        drop(queue);
        drop(lanes);
        self.assign(job);
    }

    /// Returns when the next of the queued jobs will be overdue.
    fn start_overdue_jobs(self: &Arc<Pool>, now: Instant) -> Option<Instant> {
        loop {
            let mut queue = lock(&self.queue);
            let due = queue.front()?.since + LONGEST_IN_QUEUE;
            if now < due {
                return Some(due);
            }
            let job = queue.pop_front()?.job;
            drop(queue);
            if self.assign(job) == Placement::Queued {
                return None;
            }
        }
    }

    fn assign(self: &Arc<Pool>, job: Arc<Job>) -> Placement {
        let mut lanes = lock(&self.lanes);
        if let Some(lane) = lanes.iter().find(|lane| lock(&lane.inbox).is_none()) {
            *lock(&lane.inbox) = Some(job);
            lane.thread.unpark();
            return Placement::Started;
        }
        match self.spawn_lane(job.clone()) {
            Ok(lane) => lanes.push(lane),
            // With no lane at all, an unguarded answer is better than none. The front's deadline
            // still holds.
            Err(_) if lanes.is_empty() => {
                drop(lanes);
                let mut reader = Reader::new(job.root.clone(), Arc::default(), self.stuck.clone());
                reader.prepare(job.root.clone(), job.timeout);
                let deliver = (job.work)(&mut reader);
                deliver();
                job.waiter.unpark();
            }
            // This thread keeps the deadlines, so it must not risk a read of its own.
            Err(_) => {
                let mut queue = lock(&self.queue);
                // While every lane is stuck, each reading would add its jobs for good.
                queue.retain(|queued| queued.job.interest.strong_count() > 0);
                let since = Instant::now();
                queue.push_back(QueuedJob { job, since });
                return Placement::Queued;
            }
        }
        Placement::Started
    }

    fn spawn_lane(self: &Arc<Pool>, job: Arc<Job>) -> std::io::Result<Lane> {
        let progress = Arc::<Progress>::default();
        let reader = Reader::new(job.root.clone(), progress.clone(), self.stuck.clone());
        let inbox = Arc::new(Mutex::new(Some(job)));
        let lanes_inbox = inbox.clone();
        let lanes_progress = progress.clone();
        let pool = self.clone();
        let handle = thread::Builder::new()
            .stack_size(LANE_STACK)
            .spawn(move || {
                lanes_progress.attach();
                run_jobs(&pool, reader, &lanes_inbox)
            })?;
        Ok(Lane {
            thread: handle.thread().clone(),
            inbox,
            progress,
            seen_step: 0,
            seen_at: Instant::now(),
            is_replaced: false,
        })
    }

    fn replace_stuck_lanes(self: &Arc<Pool>, now: Instant) {
        let mut stuck_jobs = Vec::new();
        for lane in lock(&self.lanes).iter_mut() {
            let step = lane.progress.step();
            if step != lane.seen_step {
                lane.seen_step = step;
                lane.seen_at = now;
                lane.is_replaced = false;
            } else if Progress::is_in_a_read(step)
                && !lane.is_replaced
                && let Some(job) = lock(&lane.inbox).clone()
                && now - lane.seen_at >= job.timeout
            {
                lane.is_replaced = true;
                self.stuck
                    .add(&job.root, &lane.progress, step, lane.seen_at);
                stuck_jobs.push(job);
            }
        }
        for job in stuck_jobs {
            self.assign(job);
        }
    }
}

fn run_jobs(pool: &Pool, mut reader: Reader, inbox: &Inbox) {
    loop {
        let Some(job) = lock(inbox).clone() else {
            thread::park();
            continue;
        };
        reader.prepare(job.root.clone(), job.timeout);
        let deliver = (job.work)(&mut reader);
        let waiter = job.waiter.clone();
        drop(job);
        // The result and the free lane appear together, or the waiter would start a thread for its
        // next job.
        let mut queue = lock(&pool.queue);
        deliver();
        *lock(inbox) = queue.pop_front().map(|queued| queued.job);
        drop(queue);
        waiter.unpark();
    }
}
