//! Who keeps a driver from unloading, and which of them cannot let go.

use crate::collect::access::{Access, Module};
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::DeviceKind;
use crate::snapshot::process::Holder;
use crate::text::counted;

const MAX_NAMED: usize = 4;

pub fn judge(access: &Access, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    for module in &access.modules {
        findings.extend(held_open(snapshot, module));
    }
    for holder in &snapshot.holders {
        findings.extend(stuck(access, snapshot, holder));
    }
}

fn stuck(access: &Access, snapshot: &Snapshot, holder: &Holder) -> Option<Finding> {
    let pid = holder.identity.pid;
    let gpu = snapshot.gpu(holder.gpus.iter().next().copied());
    let noun = gpu.map_or(DeviceKind::Gpu, |gpu| gpu.kind).noun();
    let describe = |code, state: char, predicate: String| {
        let message = format!("{} {predicate}.", holder.identity.mention());
        let finding = Finding::new(Severity::Warning, code, message)
            .blaming(pid)
            .showing(format!("/proc/{pid}/stat: state {state}"));
        Finding {
            gpu: gpu.map(|gpu| gpu.address.clone()),
            ..finding
        }
    };
    if let Some(state @ ('T' | 't')) = holder.identity.state {
        let predicate = format!("is stopped, and keeps the {noun} and its memory");
        Some(describe(Code::HolderStopped, state, predicate))
    } else if access.blocked.contains(&pid) {
        let predicate = if holder.identity.is_killed {
            format!("was killed, but is stuck in the kernel and still holds the {noun}")
        } else {
            format!(
                "holds the {noun} and is in uninterruptible sleep (D state), \
 where it cannot be killed"
            )
        };
        Some(describe(Code::HolderBlocked, 'D', predicate).needing_reset())
    } else {
        None
    }
}

fn held_open(snapshot: &Snapshot, module: &Module) -> Option<Finding> {
    let holders: Vec<&Holder> = snapshot
        .holders
        .iter()
        .filter(|holder| holds_module(snapshot, holder, &module.name))
        .collect();
    if holders.is_empty() && module.users.is_empty() {
        return None;
    }
    let message = format!(
        "{} is kept open by {}.",
        module.name,
        list_users(module, &holders)
    );
    let pid = match holders[..] {
        [only] => Some(only.identity.pid),
        _ => None,
    };
    Some(Finding {
        pid,
        evidence: evidence(module, &holders),
        ..Finding::new(Severity::Info, Code::HeldOpen, message)
    })
}

fn holds_module(snapshot: &Snapshot, holder: &Holder, name: &str) -> bool {
    let mut gpus = holder
        .gpus
        .iter()
        .filter_map(|&index| snapshot.gpu(Some(index)));
    holder.holds_driver(Some(name)) || gpus.any(|gpu| gpu.driver.as_deref() == Some(name))
}

fn list_users(module: &Module, holders: &[&Holder]) -> String {
    let mut users = Vec::new();
    for holder in holders.iter().take(MAX_NAMED) {
        users.push(holder.identity.mention());
    }
    if holders.len() > MAX_NAMED {
        users.push(counted(holders.len() - MAX_NAMED, "more process"));
    }
    for user in &module.users {
        users.push(format!("module {user}"));
    }
    users.join(", ")
}

fn evidence(module: &Module, holders: &[&Holder]) -> Vec<String> {
    let mut by_descriptor = String::new();
    let mut by_mapping = String::new();
    for holder in holders {
        let pids = if holder.by_mapping_only {
            &mut by_mapping
        } else {
            &mut by_descriptor
        };
        *pids += &format!(" {}", holder.identity.pid);
    }

    let name = &module.name;
    let mut evidence = Vec::new();
    if !by_descriptor.is_empty() {
        evidence.push(format!("by descriptor: PID{by_descriptor}"));
    }
    if !by_mapping.is_empty() {
        evidence.push(format!("by mapping only: PID{by_mapping}"));
    }
    if let Some(count) = module.references {
        evidence.push(format!("/sys/module/{name}/refcnt: {count}"));
    }
    for user in &module.users {
        evidence.push(format!("/sys/module/{name}/holders/{user}"));
    }
    evidence
}
