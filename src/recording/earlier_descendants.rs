//! The descendants that the processes of `--pid` had before a window. Once a parent has ended, no
//! later line ties its children to them.

use super::header::{Header, Reason};
use super::run::Run;
use crate::os::files;
use crate::os::lines::Lines;
use crate::units::Pid;
use crate::wire::json_object::Object;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Default)]
struct Family {
    living: BTreeSet<Pid>,
    /// Those of `--pid` that the files have.
    seen: BTreeSet<Pid>,
}

/// Returns those that are alive at the end of `paths`. A file that cannot be read is passed over.
pub fn read(paths: &[PathBuf], later: &mut Run) -> BTreeSet<Pid> {
    let named = &later.selection.pids;
    let mut family = Family::default();
    if named.is_empty() {
        return family.living;
    }
    for file in paths.iter().filter_map(|path| files::open(path).ok()) {
        let _ = Lines::new(Box::new(file)).finish(&mut |line| {
            family.read(line, named);
        });
    }
    if !family.living.is_empty() {
        later.unseen_pids.retain(|pid| !family.seen.contains(pid));
    }
    family.living
}

impl Family {
    fn read(&mut self, line: &[u8], named: &[Pid]) -> Option<()> {
        let mut object = Object::EMPTY;
        object.parse(line)?;
        let pid_at = |key| Pid::try_from(object.get(key).unsigned()?).ok();
        match object.get("type").raw_string()? {
            b"process" => {
                let pid = pid_at("pid")?;
                let parent = pid_at("parent");
                if named.contains(&pid) {
                    self.seen.insert(pid);
                    self.living.insert(pid);
                } else if parent.is_some_and(|parent| self.living.contains(&parent)) {
                    self.living.insert(pid);
                }
            }
            b"exit" => {
                self.living.remove(&pid_at("pid")?);
            }
            // Exits between two recorders went unseen, so the PIDs may be others' by now.
            b"header" if Header::parse(line).ok()??.reason == Some(Reason::Start) => {
                *self = Family::default();
            }
            _ => {}
        }
        Some(())
    }
}
