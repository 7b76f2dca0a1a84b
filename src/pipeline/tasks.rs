//! What the live view's keys need from the machine. Each task runs apart from the readings and
//! is waited for only briefly, so that a key is answered whatever hangs.

use super::Pipeline;
use crate::kernel::process;
use crate::os::process_handle::ProcessHandle;
use crate::os::reader::{ProcessFolder, Reader};
use crate::os::root::Root;
use crate::os::{lock, reason};
use crate::text::clean_name;
use crate::units::{Pid, ProcessId};
use rustix::io::Errno;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const LONGEST_WAIT: Duration = Duration::from_millis(70);
const MAX_PARENTS: usize = 12;
const MADE_UP: &str = "Signals are off: these processes are made up.";

/// Does what a key asks for, under a deadline.
pub struct Tasks {
    /// `None` where the processes are made up.
    root: Option<Arc<Root>>,
}

impl Pipeline {
    pub fn tasks(&self) -> Tasks {
        Tasks {
            root: (!self.is_demo).then(|| self.lanes.root().clone()),
        }
    }
}

impl Tasks {
    /// Why no signal can be sent, if that is so.
    pub fn signal_obstacle(&self) -> Option<&'static str> {
        match &self.root {
            None => Some(MADE_UP),
            Some(root) if root.has_live_proc() => None,
            Some(_) => {
                Some("Signals are off: under a copied --root, the PIDs are not this machine's.")
            }
        }
    }

    /// Such as `bash (PID 7)`, from the parent up.
    pub fn parents(&self, pid: Pid) -> Vec<String> {
        let Some(root) = self.root.clone() else {
            return Vec::new();
        };
        let task = move || read_parents(&mut Reader::unwatched(root), pid);
        briefly(Box::new(task)).unwrap_or(vec!["(/proc does not answer)".into()])
    }

    /// Returns a sentence on how it went. `mention` names the process in it.
    pub fn signal(&self, id: ProcessId, signal: &'static str, mention: &str) -> String {
        let Some(root) = self.root.clone() else {
            return MADE_UP.into();
        };
        let task = move || Vec::from_iter(send(&root, id, signal).err().map(why_not_sent));
        match briefly(Box::new(task)).as_deref() {
            Some([]) => format!("Sent SIG{signal} to {mention}."),
            Some([why, ..]) => format!("Nothing was sent to {mention}: {why}."),
            None => format!("{mention} cannot be read now. It gets SIG{signal} as soon as it can."),
        }
    }
}

/// The handle is taken first and checked afterwards, so the signal goes to what was checked.
pub(super) fn send(root: &Root, id: ProcessId, signal: &str) -> Result<(), Errno> {
    let handle = ProcessHandle::open(root, id.pid)?;
    let born = process::stat(&handle.stat()?).map(|file| file.stat.start_ticks);
    if born != Some(id.born) {
        return Err(Errno::SRCH);
    }
    handle.send(signal)
}

fn why_not_sent(errno: Errno) -> String {
    match errno {
        Errno::SRCH | Errno::NOENT => "it has ended".into(),
        Errno::PERM => "that needs root, or its own user".into(),
        Errno::INVAL => "it is outside this PID namespace".into(),
        Errno::NOSYS => "before Linux 5.1, a signal could reach another process; use kill".into(),
        errno => reason(errno),
    }
}

fn read_parents(reader: &mut Reader, mut pid: Pid) -> Vec<String> {
    let mut lineage = Vec::new();
    while lineage.len() <= MAX_PARENTS
        && let Some(file) = reader
            .bytes(&ProcessFolder::new(pid), "stat")
            .ok()
            .and_then(process::stat)
    {
        lineage.push(format!("{} (PID {pid})", clean_name(file.comm)));
        pid = file.stat.parent;
    }
    // The first is the process itself.
    lineage.into_iter().skip(1).collect()
}

fn briefly(task: Box<dyn FnOnce() -> Vec<String> + Send>) -> Option<Vec<String>> {
    let answer = Arc::new(Mutex::new(None));
    let tasks_answer = answer.clone();
    let waiter = thread::current();
    let started = crate::os::spawn(Box::new(move || {
        let lines = task();
        *lock(&tasks_answer) = Some(lines);
        waiter.unpark();
    }));
    if let Err(error) = started {
        return Some(vec![format!("no thread can be started: {}", reason(error))]);
    }
    let deadline = Instant::now() + LONGEST_WAIT;
    while lock(&answer).is_none() && Instant::now() < deadline {
        thread::park_timeout(deadline.saturating_duration_since(Instant::now()));
    }
    lock(&answer).take()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn a_signal_reaches_only_the_process_that_was_meant() {
        let root = Root::open("/".as_ref()).unwrap();
        let mut child = std::process::Command::new("sleep")
            .arg("60")
            .spawn()
            .unwrap();
        let pid = child.id();
        let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap();
        let born = process::stat(&stat).unwrap().stat.start_ticks;

        let earlier_owner_of_pid = ProcessId {
            pid,
            born: born - 1,
        };
        assert_eq!(send(&root, earlier_owner_of_pid, "KILL"), Err(Errno::SRCH));
        assert_eq!(send(&root, ProcessId { pid, born }, "TERM"), Ok(()));
        assert_eq!(child.wait().unwrap().signal(), Some(15));
    }
}
