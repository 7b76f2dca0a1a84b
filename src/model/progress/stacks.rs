//! Groups a job's processes by where they are.

use super::Scene;
use super::observed::Observed;
use crate::collect::progress::ThreadLook;
use crate::collect::progress::jobs::Role;
use crate::collect::progress::waits::WaitKind;
use crate::snapshot::progress::{Frame, Stack};
use crate::units::Pid;
use std::sync::Arc;

/// Of more looks, only the latest so many are compared.
const MAX_COMPARED: usize = 64;

/// Processes of one role that are in one place.
struct Group<'a> {
    look: &'a ThreadLook,
    processes: Vec<&'a Observed<'a>>,
    is_blamed: bool,
}

fn frames_of(look: &ThreadLook) -> Arc<[Frame]> {
    look.stack
        .as_ref()
        .map(|stack| stack.frames.clone())
        .unwrap_or_default()
}

fn is_same_place(one: &ThreadLook, other: &ThreadLook) -> bool {
    one.wait.words == other.wait.words && frames_of(one) == frames_of(other)
}

fn words_of(look: &ThreadLook) -> Option<String> {
    (look.wait.kind != WaitKind::Unknown).then(|| look.wait.words.clone())
}

/// Where its main thread was most often.
fn usual_look<'a>(process: &Observed<'a>) -> Option<&'a ThreadLook> {
    let has_stacks = process.stacks().next().is_some();
    let looks = process
        .main_looks()
        .rev()
        .filter(|look| look.stack.is_some() == has_stacks)
        .take(MAX_COMPARED);
    looks.clone().max_by_key(|one| {
        looks
            .clone()
            .filter(|other| is_same_place(one, other))
            .count()
    })
}

/// The culprits come first, then the other ranks with the smallest group first, and then the rest.
pub fn grouped<'a>(scene: &'a Scene<'a>, culprits: &[Pid]) -> Vec<Stack> {
    let role_of = |process: &Observed<'_>| std::mem::discriminant(&process.member.role);
    let mut groups: Vec<Group<'a>> = Vec::new();
    for process in &scene.processes {
        let Some(look) = usual_look(process) else {
            continue;
        };
        let is_blamed = culprits.contains(&process.pid());
        let is_its = |group: &&mut Group<'_>| {
            group.is_blamed == is_blamed
                && role_of(group.processes[0]) == role_of(process)
                && is_same_place(group.look, look)
        };
        match groups.iter_mut().find(is_its) {
            Some(group) => group.processes.push(process),
            None => groups.push(Group {
                look,
                processes: vec![process],
                is_blamed,
            }),
        }
    }
    let is_minor =
        |group: &Group<'_>| !group.is_blamed && group.processes[0].member.role != Role::Rank;
    groups.sort_by_key(|group| (!group.is_blamed, is_minor(group), group.processes.len()));
    let describe = |group: &Group<'_>| Stack {
        pids: group
            .processes
            .iter()
            .map(|process| process.pid())
            .collect(),
        label: scene.label(&Vec::from_iter(
            group.processes.iter().map(|process| process.member),
        )),
        wait: words_of(group.look),
        frames: frames_of(group.look),
        threads: other_threads(group.processes[0]),
        is_minor: is_minor(group),
    };
    groups.iter().map(describe).collect()
}

/// Threads of one name in one place are listed together.
fn other_threads(process: &Observed<'_>) -> Vec<Stack> {
    let mut stacks: Vec<Stack> = Vec::new();
    for thread in process.other_threads().unwrap_or_default() {
        let look = thread.look;
        let (wait, frames) = (words_of(look), frames_of(look));
        match stacks
            .iter_mut()
            .find(|stack| stack.label == look.name && stack.wait == wait && stack.frames == frames)
        {
            Some(stack) => stack.pids.push(look.id),
            None => stacks.push(Stack {
                pids: vec![look.id],
                label: look.name.clone(),
                wait,
                frames,
                ..Stack::default()
            }),
        }
    }
    stacks
}
