//! Finds the Python interpreter of a process, and gives each of its threads its stack.

use super::jobs::Member;
use super::waits::WaitKind;
use super::{ProcessLook, ThreadLook};
use crate::collect::threads::{self, memory_lock};
use crate::kernel::process;
use crate::kernel::python::{Interpreter, Memory, NoInterpreter, PythonThread};
use crate::os::lock;
use crate::os::memory::ProcessMemory;
use crate::os::reader::{ProcessFolder, ReadError, Reader};
use crate::units::{Pid, ProcessId};
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A healthy rank can spend nearly all its time in one call, so a running thread is looked at this
/// often in a row before it counts as standing still.
const PROBES: usize = 20;
const BETWEEN_PROBES: Duration = Duration::from_micros(100);
/// The executable comes first in `maps`, and then at most so many libraries are tried.
const MAX_CANDIDATES: usize = 8;

/// Why a process has no stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoStack {
    NotPython,
    UnknownVersion,
    Denied,
    /// Its memory did not answer, or never held still.
    Unreadable,
}

impl From<ReadError> for NoStack {
    fn from(error: ReadError) -> NoStack {
        if error == ReadError::Denied {
            NoStack::Denied
        } else {
            NoStack::Unreadable
        }
    }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        ProcessMemory::read(self, address, buffer)
    }
}

/// The interpreters that have been found, which lanes share. One is taken out while it is read, so
/// that a read which hangs holds no lock.
#[derive(Clone, Default)]
pub struct Interpreters(Arc<Mutex<HashMap<ProcessId, Interpreter>>>);

impl Interpreters {
    /// Forgets all others.
    pub fn keep(&self, is_wanted: impl Fn(ProcessId) -> bool) {
        lock(&self.0).retain(|&id, _| is_wanted(id));
    }

    /// Gives stacks to the main thread of `look`, and to the others if it has them.
    pub fn add_stacks(
        &self,
        reader: &mut Reader,
        member: &Member,
        look: &mut ProcessLook,
    ) -> Result<(), NoStack> {
        let pid = member.id.pid;
        let known = lock(&self.0).remove(&member.id);
        let mut interpreter = known.map_or_else(|| find_interpreter(reader, pid), Ok)?;
        let has_others = look.other_threads.is_some();
        let mut threads = Vec::from_iter(
            std::iter::once(&mut look.main).chain(look.other_threads.iter_mut().flatten()),
        );
        let ids = Vec::from_iter(
            threads
                .iter()
                .map(|thread| own_id(reader, member, thread.id)),
        );
        reader.visit_memory(pid, |memory| {
            let of_python = interpreter.threads(memory, &ids).unwrap_or_default();
            for (position, (thread, &id)) in threads.iter_mut().zip(&ids).enumerate() {
                // After a fork, some versions keep the id that the thread had in the parent.
                let is_only_one = has_others
                    && of_python.len() == 1
                    && !of_python[0].id.is_some_and(|id| ids.contains(&id));
                let is_unnamed = position == 0
                    && (is_only_one || of_python.iter().all(|found| found.id.is_none()));
                let found = of_python.iter().find(|found| found.id == Some(id));
                if let Some(found) = found.or(of_python.last().filter(|_| is_unnamed)) {
                    add_stack(&mut interpreter, memory, found, thread);
                }
            }
        })?;
        // Without a stack, the process may have become another program.
        look.main.stack.as_ref().ok_or(NoStack::Unreadable)?;
        lock(&self.0).insert(member.id, interpreter);
        Ok(())
    }
}

fn add_stack(
    interpreter: &mut Interpreter,
    memory: &ProcessMemory,
    found: &PythonThread,
    thread: &mut ThreadLook,
) {
    thread.stack = interpreter.stack(memory, found);
    if let Some(stack) = thread
        .stack
        .as_ref()
        .filter(|stack| !stack.frames.is_empty())
        && thread.wait.kind == WaitKind::Running
    {
        thread.has_stepped = (0..PROBES).any(|_| {
            std::thread::sleep(BETWEEN_PROBES);
            interpreter
                .position(memory, found)
                .is_some_and(|now| now != stack.position)
        });
    }
}

/// A thread's id as its process knows it, which differs in a container.
fn own_id(reader: &mut Reader, member: &Member, id: Pid) -> Pid {
    match member.info.namespace_pid {
        Some(own) if id == member.id.pid => own,
        Some(_) => {
            let status = reader.head(&threads::folder(member.id.pid, id), "status");
            status
                .ok()
                .and_then(|status| process::status(status).namespace_pid)
                .unwrap_or(id)
        }
        None => id,
    }
}

fn find_interpreter(reader: &mut Reader, pid: Pid) -> Result<Interpreter, NoStack> {
    let folder = ProcessFolder::new(pid);
    let executable = reader.link(&folder, "exe")?;
    let mut bases = Vec::new();
    reader.in_group(memory_lock(), |reader| {
        reader.lines(&folder, "maps", &mut |line| {
            if let Some(file) = process::start_of_file(line) {
                let path = crate::text::clean(file.path);
                if path == executable || crate::text::base_name(&path).starts_with("libpython3") {
                    bases.push(file.address);
                }
            }
            if bases.len() < MAX_CANDIDATES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })
    })?;
    reader.visit_memory(pid, |memory| {
        let mut why_not = NoStack::NotPython;
        for &base in &bases {
            match Interpreter::find(memory, base) {
                Ok(interpreter) => return Ok(interpreter),
                Err(NoInterpreter::UnknownVersion) => why_not = NoStack::UnknownVersion,
                Err(NoInterpreter::NotPython) => {}
            }
        }
        Err(why_not)
    })?
}
