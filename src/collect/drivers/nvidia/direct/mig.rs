//! A card that MIG has split. Looking into it takes capabilities, each of which is a node to open.

use super::one_card;
use super::one_card::{Question, Reply};
use super::session::{Session, View};
use crate::kernel::nvidia::procfs;
use crate::kernel::nvidia::requests::{self, Allocation, Object};
use crate::os::device_calls::Node;
use crate::os::reader::DeviceNumber;
use crate::snapshot::gpu::MigInstance;

pub fn add_instances(
    session: &mut Session<'_>,
    view: View,
    question: &Question,
    reply: &mut Reply,
) {
    // A container has only the capabilities of its own instances. On the host, this one shows them
    // all.
    let is_monitor = open_capability(session, "mig/monitor").is_some_and(|capability| {
        session
            .allocate(view.client, Allocation::mig_monitor(capability))
            .is_ok()
    });
    if is_monitor && question.with_processes {
        reply.processes = one_card::list_processes(session, view).unwrap_or_default();
    }
    let Ok(answer) = session.control(view.subdevice, requests::mig_instances()) else {
        return;
    };
    for id in requests::read_mig_instances(&answer) {
        let mut instance = MigInstance {
            id,
            ..MigInstance::default()
        };
        if let Some(Subscription { view, reference }) = subscribe(session, question, id) {
            let memory = view.memory(session, question.release);
            instance.memory_total = memory.map(|memory| memory.total);
            instance.memory_used = memory.map(|memory| memory.used);
            if let Ok(block) = session.control(reference, requests::mig_uuids()) {
                instance.uuids = requests::read_mig_uuids(&block);
            }
            if !is_monitor && question.with_processes {
                reply
                    .processes
                    .extend(one_card::list_processes(session, view).unwrap_or_default());
            }
        }
        reply.card.mig_instances.push(instance);
    }
}

/// A client of its own, which sees one instance as if that were the card.
struct Subscription {
    view: View,
    reference: Object,
}

fn subscribe(session: &mut Session<'_>, question: &Question, id: u32) -> Option<Subscription> {
    let capability = open_capability(
        session,
        &format!("gpu{}/mig/gi{id}/access", question.card.minor),
    )?;
    let view = View::open(session, question.card.gpu_id).ok()?;
    let reference = session
        .allocate(view.subdevice, Allocation::mig_instance(capability, id))
        .ok()?;
    Some(Subscription { view, reference })
}

/// Returns the descriptor.
fn open_capability(session: &mut Session<'_>, name: &str) -> Option<u32> {
    let calls = &mut *session.calls;
    let minor = procfs::capability_minor(
        &calls.read_file(&format!("proc/driver/nvidia/capabilities/{name}")),
    )?;
    let major = procfs::capability_major(&calls.read_file("proc/devices"))?;
    let node = Node {
        path: format!("dev/nvidia-caps/nvidia-cap{minor}"),
        number: DeviceNumber { major, minor },
        is_writable: false,
    };
    calls.open(&node).ok()
}
