//! What the names in a Python stack say that a thread is doing.

use crate::snapshot::progress::Frame;
use crate::text::base_name;

/// Parts of the names of functions in which a rank waits for the others, without underscores.
const COLLECTIVES: [&str; 10] = [
    "allreduce",
    "allgather",
    "reducescatter",
    "alltoall",
    "broadcast",
    "barrier",
    "rendezvous",
    "initprocessgroup",
    "syncglobaldevices",
    "collective",
];
/// Libraries whose threads run for as long as the process, whatever becomes of its work.
const BACKGROUND_LIBRARIES: [&str; 9] = [
    "/tqdm/",
    "/wandb/",
    "/tensorboard",
    "/mlflow/",
    "/sentry_sdk/",
    "/debugpy/",
    "/ray/_private/",
    "/pin_memory.py",
    "/multiprocessing/queues.py",
];
const BACKGROUND_FUNCTIONS: [&str; 4] = ["heartbeat", "watchdog", "keepalive", "monitor"];

fn plain_name(frame: &Frame) -> String {
    frame.name().to_lowercase().replace('_', "")
}

/// The frames from the outermost collective operation on, if the thread is in one.
pub fn collective_in(frames: &[Frame]) -> Option<&[Frame]> {
    let is_collective = |position: &usize| {
        let frame = &frames[*position];
        // A function such as `benchmark_all_reduce` may hold the whole job.
        let calls_users_code = frames[..*position].iter().any(Frame::is_users_own);
        let name = plain_name(frame);
        frame.file.ends_with("/distributed_c10d.py")
            || COLLECTIVES.iter().any(|part| {
                if calls_users_code {
                    name == *part
                } else {
                    name.contains(part)
                }
            })
    };
    Some(&frames[(0..frames.len()).rfind(is_collective)?..])
}

/// Whether it waits for the next batch of PyTorch's loader.
pub fn waits_for_batch(frames: &[Frame]) -> bool {
    frames
        .iter()
        .any(|frame| frame.file.ends_with("/dataloader.py") && frame.function.ends_with("get_data"))
}

/// Whether a worker waits for its next task.
pub fn waits_for_task(frames: &[Frame]) -> bool {
    let is_of_queue = |frame: &Frame| {
        frame.file.contains("/multiprocessing/") || frame.file.ends_with("/selectors.py")
    };
    frames.first().is_some_and(is_of_queue)
}

/// Whether it waits for processes that `multiprocessing` has started to end.
pub fn joins_processes(frames: &[Frame]) -> bool {
    frames
        .iter()
        .take(6)
        .any(|frame| frame.name() == "join" && frame.file.contains("/multiprocessing/"))
}

/// What a thread that is blocked on a futex asks of the other threads.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    /// The end of one, or something that it makes.
    Result,
    /// An event or a condition.
    Signal,
    /// A bare lock, or something in C code.
    Lock,
}

pub fn awaited_in(frames: &[Frame]) -> Awaited {
    let is_of_threads = |frame: &&Frame| {
        matches!(
            base_name(&frame.file),
            "threading.py" | "queue.py" | "_base.py" | "thread.py" | "pool.py"
        ) && !frame.is_users_own()
    };
    match frames.iter().take_while(is_of_threads).last() {
        None => Awaited::Lock,
        Some(call) if call.name() == "wait" && call.file.ends_with("threading.py") => {
            Awaited::Signal
        }
        Some(_) => Awaited::Result,
    }
}

/// Whether the thread only reports on the work, or feeds it.
pub fn is_background(frames: &[Frame]) -> bool {
    frames.iter().any(|frame| {
        BACKGROUND_LIBRARIES
            .iter()
            .any(|part| frame.file.contains(part))
            || BACKGROUND_FUNCTIONS
                .iter()
                .any(|part| plain_name(frame).contains(part))
    })
}

/// Whether it is a `threading.Timer` that has not fired.
pub fn is_pending_timer(frames: &[Frame]) -> bool {
    frames
        .iter()
        .all(|frame| frame.file.ends_with("/threading.py"))
}

/// Whether two stacks show the same calls. The innermost function may be on another line.
pub fn same_calls(one: &[Frame], other: &[Frame]) -> bool {
    match (one, other) {
        ([first, callers @ ..], [others_first, others_callers @ ..]) => {
            first.function == others_first.function
                && first.file == others_first.file
                && callers == others_callers
        }
        _ => one.len() == other.len(),
    }
}
