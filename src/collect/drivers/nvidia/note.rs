//! NVIDIA's part of a capture's note: what nvidia-smi and the driver said (docs/doctor.md).

use super::direct::Direct;
use super::merge::Answer;
use super::smi::SmiOutput;
use crate::collect::drivers::nvidia::troubles::{DriverTrouble, SmiTrouble};
use crate::kernel::nvidia::report::{CardReport, ProcessReport, Quantity};
use crate::kernel::nvidia::smi::Table;
use crate::snapshot::gpu::{MigInstance, Presence};
use crate::units::Bytes;
use crate::wire::json_reader::Value;
use crate::wire::json_writer::{With, Writer, each};

pub fn write_smi(out: &mut Writer, output: &SmiOutput) {
    let mut status = None;
    let mut message = None;
    let trouble = output.trouble.as_ref().map(|trouble| match trouble {
        SmiTrouble::NotInstalled => "not-installed",
        SmiTrouble::NotAllowed => "not-allowed",
        SmiTrouble::WouldWake => "would-wake",
        SmiTrouble::TimedOut | SmiTrouble::Slow { .. } => "timed-out",
        SmiTrouble::Refused(why) => {
            message = Some(why);
            "refused"
        }
        SmiTrouble::Failed {
            status: code,
            message: text,
        } => {
            status = *code;
            message = Some(text);
            "failed"
        }
    });
    let table = &output.gpus;
    let lines = Vec::from_iter([&table.fields].into_iter().chain(&table.rows));
    out.fields(&[
        ("smi_trouble", &trouble),
        ("smi_status", &status),
        ("smi_message", &message),
        ("smi_gpus", &lines),
        ("smi_apps", &each(output.processes.iter(), write_process)),
        (
            "smi_more",
            &each(output.absent.iter().chain(&output.rare), write_card),
        ),
    ]);
}

pub fn read_smi(note: Value<'_>) -> SmiOutput {
    let message = note.get("smi_message").name().unwrap_or_default();
    let trouble = note
        .get("smi_trouble")
        .name()
        .map(|trouble| match trouble.as_str() {
            "not-installed" => SmiTrouble::NotInstalled,
            "not-allowed" => SmiTrouble::NotAllowed,
            "would-wake" => SmiTrouble::WouldWake,
            "timed-out" => SmiTrouble::TimedOut,
            "refused" => SmiTrouble::Refused(message),
            _ => SmiTrouble::Failed {
                status: note.get("smi_status").number().map(|status| status as i32),
                message,
            },
        });
    let mut lines = note.get("smi_gpus").items().filter_map(Value::string);
    SmiOutput {
        trouble,
        gpus: Table {
            fields: lines.next().unwrap_or_default(),
            rows: lines.collect(),
        },
        processes: note
            .get("smi_apps")
            .items()
            .filter_map(read_process)
            .collect(),
        absent: note.get("smi_more").items().map(read_card).collect(),
        ..SmiOutput::default()
    }
}

pub fn write_driver(out: &mut Writer, direct: &Direct) {
    let answer = &direct.answer;
    let fields = |out: &mut Writer| {
        out.fields(&[
            ("version", &answer.version),
            ("cards", &each(answer.cards.iter(), write_card)),
            ("processes", &each(answer.processes.iter(), write_process)),
        ]);
        match &direct.trouble {
            None => {}
            Some(DriverTrouble::NotAsked(cause)) => out.field("not_asked", cause),
            Some(DriverTrouble::NoFigures(cause)) => out.field("no_figures", cause),
            Some(DriverTrouble::NoSensors(cause)) => out.field("no_sensors", cause),
        }
    };
    out.field(
        "nvidia_driver",
        &With(|out: &mut Writer| out.object_with(fields)),
    );
}

pub fn read_driver(note: Value<'_>, direct: &mut Direct) {
    let output = note.get("nvidia_driver");
    direct.answer = Answer {
        version: output.get("version").name(),
        cards: output.get("cards").items().map(read_card).collect(),
        processes: output
            .get("processes")
            .items()
            .filter_map(read_process)
            .collect(),
        read_at: None,
    };
    let cause = |key| output.get(key).name();
    let is_missing = direct.answer.version.is_none();
    direct.trouble = cause("not_asked")
        .map(DriverTrouble::NotAsked)
        .or(cause("no_figures").map(DriverTrouble::NoFigures))
        .or(cause("no_sensors").map(DriverTrouble::NoSensors))
        .or(is_missing.then(|| DriverTrouble::NotAsked("the capture was made without it".into())));
}

fn write_process(out: &mut Writer, process: &ProcessReport) {
    out.array(&[
        &process.address,
        &process.uuid,
        &process.pid,
        &process.memory,
        &process.program,
        &!process.is_compute,
        &process.busy_percent,
        &process.mig_instance,
    ]);
}

fn read_process(row: Value<'_>) -> Option<ProcessReport> {
    let [
        address,
        uuid,
        pid,
        memory,
        program,
        is_graphics,
        busy_percent,
        mig_instance,
    ] = row.first_items();
    Some(ProcessReport {
        address: address.name(),
        uuid: uuid.name(),
        pid: pid.unsigned()? as u32,
        memory: memory.unsigned().map(Bytes),
        program: program.name(),
        is_compute: !is_graphics.is_true(),
        busy_percent: busy_percent.number(),
        mig_instance: mig_instance.unsigned().map(|id| id as u32),
    })
}

/// The fabric is left out, since only nvidia-smi's table has it.
fn write_card(out: &mut Writer, card: &CardReport) {
    let instances = each(card.mig_instances.iter(), |out, instance| {
        out.array(&[
            &instance.id,
            &instance.uuids,
            &instance.memory_total,
            &instance.memory_used,
        ])
    });
    out.object_with(|out| {
        out.fields(&[
            ("address", &card.address),
            ("uuid", &card.uuid),
            ("name", &card.name),
            ("mig_instances", &instances),
        ]);
        match &card.presence {
            Presence::Present | Presence::Silent => {}
            Presence::NotStarted => out.field("not_started", &true),
            Presence::Hidden => out.field("hidden", &true),
            Presence::Failed(cause) => out.field("failed", cause),
        }
        for &(quantity, key) in Quantity::ALL {
            if let Some(number) = card.get(quantity) {
                out.field(key, &number);
            }
        }
    });
}

fn read_card(value: Value<'_>) -> CardReport {
    let instance = |row: Value<'_>| {
        let [id, uuids, total, used] = row.first_items();
        Some(MigInstance {
            id: id.unsigned()? as u32,
            uuids: uuids.items().filter_map(Value::name).collect(),
            memory_total: total.unsigned().map(Bytes),
            memory_used: used.unsigned().map(Bytes),
        })
    };
    let mut card = CardReport::default();
    card.address = value.get("address").name();
    card.uuid = value.get("uuid").name();
    card.name = value.get("name").name();
    card.mig_instances = value
        .get("mig_instances")
        .items()
        .filter_map(instance)
        .collect();
    if let Some(cause) = value.get("failed").name() {
        card.presence = Presence::Failed(cause);
    } else if value.get("hidden").is_true() {
        card.presence = Presence::Hidden;
    } else if value.get("not_started").is_true() {
        card.presence = Presence::NotStarted;
    }
    for &(quantity, key) in Quantity::ALL {
        card.set(quantity, value.get(key).number());
    }
    card
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_mutation() {
        let valid = [
            r#"{"smi_trouble":"failed","smi_gpus":["uuid,name","a, b"]}"#,
            r#"{"smi_apps":[["a",null,1,2,"p"]]}"#,
            r#"{"nvidia_driver":{"cards":[{"celsius":5,"mig_instances":[[1,["a"],2,3]]}]}}"#,
        ];
        crate::fuzz::check(&valid, |bytes| {
            let note = Value::parse(bytes)?;
            read_driver(note, &mut Direct::default());
            Some(read_smi(note).answer().cards)
        });
    }
}
