//! Reads a machine's JSON (docs/json.md) back into a snapshot, as far as the boxes need it. The
//! document is untrusted, and may be of any release: a key that is missing is unknown.

use crate::snapshot::Snapshot;
use crate::snapshot::client::{Client, ClientId};
use crate::snapshot::finding::{self, Code, Finding, Severity};
use crate::snapshot::gpu::{DeviceKind, Gpu, GpuIndex, Health, Pool, Source, Waste};
use crate::snapshot::host::Host;
use crate::snapshot::owner::{Allocation, Cgroup, Container, Job, Owner};
use crate::snapshot::process::{Identity, MIN_IN_USE, Part, Process, ProcessInfo, Role};
use crate::snapshot::progress::Verdict;
use crate::snapshot::remote::Answer;
use crate::snapshot::sensors::{Power, Sensors, Temperature, Throttle};
use crate::text::clean;
use crate::time::Timestamp;
use crate::units::Bytes;
use crate::wire::json_reader::{Object, Value};

pub const TOO_LARGE: &str = "its reply is too large";
const GARBLED: &str = "its reply is not gpuwho's JSON";
/// An object of three bytes can become a kilobyte. A busy node has a few hundred.
const MAX_OBJECTS: usize = 20_000;
const MAX_GPUS: usize = 256;
/// Of a list of names or sensors, no view shows more.
const MAX_LISTED: usize = 64;
const LONGEST_MESSAGE: usize = 1000;
/// No sum of such sizes overflows.
const LARGEST_SIZE: u64 = 1 << 48;

pub fn parse(json: Vec<u8>) -> Result<Answer, String> {
    let document = Object::parse(json.trim_ascii()).filter(|document| {
        document.get("program").is("gpuwho") && document.get("devices").is_array()
    });
    let document = document.ok_or(GARBLED)?;
    let devices = Vec::from_iter(objects(document.get("devices")).take(MAX_GPUS + 1));
    if devices.len() > MAX_GPUS || json.iter().filter(|&&byte| byte == b'{').count() > MAX_OBJECTS {
        return Err(TOO_LARGE.into());
    }
    let mut gpus = Vec::from_iter(
        devices
            .iter()
            .enumerate()
            .map(|(position, device)| gpu(device, position)),
    );
    let processes = Vec::from_iter(
        objects(document.get("processes")).filter_map(|entry| process(&entry, &gpus)),
    );
    let mut findings =
        Vec::from_iter(objects(document.get("findings")).filter_map(|entry| finding(&entry)));
    finding::sort(&mut findings);
    let is_of_older_release = gpus.iter().any(|gpu| gpu.is_free.is_none());
    for gpu in &mut gpus {
        complete(gpu, &processes, &findings);
    }
    let snapshot = Snapshot {
        time: document
            .get("timestamp")
            .name()
            .and_then(|time| Timestamp::parse(&time, |_| 0))
            .unwrap_or_default(),
        host: Host {
            hostname: document.get("hostname").name(),
            ..Host::default()
        },
        has_rates: processes
            .iter()
            .any(|process| process.identity.cpu_percent.is_some()),
        gpus,
        processes,
        findings,
        ..Snapshot::default()
    };
    Ok(Answer {
        snapshot,
        json,
        is_of_older_release,
    })
}

fn objects(list: Value<'_>) -> impl Iterator<Item = Object<'_>> {
    list.items().filter_map(Value::object)
}

fn names(list: Value<'_>) -> Vec<String> {
    list.items()
        .take(MAX_LISTED)
        .filter_map(Value::name)
        .collect()
}

fn size(value: Value<'_>) -> Option<Bytes> {
    value
        .unsigned()
        .filter(|&bytes| bytes <= LARGEST_SIZE)
        .map(Bytes)
}

fn whole(value: Value<'_>) -> Option<u32> {
    value.unsigned()?.try_into().ok()
}

/// A reading, or an age in seconds.
fn amount(value: Value<'_>) -> Option<f64> {
    value.number().filter(|number| (0.0..1e10).contains(number))
}

fn percent(value: Value<'_>) -> Option<u8> {
    value
        .unsigned()
        .filter(|&percent| percent <= 100)
        .map(|percent| percent as u8)
}

fn verdict(value: Value<'_>) -> Option<Verdict> {
    Verdict::ALL
        .into_iter()
        .find(|verdict| value.is(verdict.name()))
}

fn pool(device: &Object<'_>, name: &str) -> Pool {
    let part = |part: &str| size(device.get(&format!("{name}_{part}")));
    let total = part("total");
    let used = part("used").map(|used| used.min(total.unwrap_or(used)));
    Pool {
        total,
        used,
        free: part("free"),
        reported: used,
    }
}

fn gpu(device: &Object<'_>, position: usize) -> Gpu {
    let kinds = [DeviceKind::Npu, DeviceKind::Display];
    let allocation = |entry: Object<'_>| Allocation {
        owner: owner(entry.get("user").name(), entry.get("job").name(), None),
        is_claimed: false,
    };
    let mut gpu = Gpu {
        address: device.get("address").name().unwrap_or_default(),
        index: GpuIndex(whole(device.get("index")).map_or(position, |index| index as usize)),
        kind: kinds
            .into_iter()
            .find(|kind| device.get("kind").is(kind.name()))
            .unwrap_or_default(),
        name: device.get("name").name().unwrap_or_default(),
        driver: device.get("driver").name(),
        integrated: device.get("integrated").is_true(),
        health: Health::ALL
            .into_iter()
            .find(|health| device.get("health").is(health.name()))
            .unwrap_or_default(),
        users: names(device.get("users"))
            .into_iter()
            .map(|user| owner(Some(user), None, None))
            .collect(),
        allocated_to: objects(device.get("allocated_to"))
            .take(MAX_LISTED)
            .map(allocation)
            .collect(),
        is_free: device.get("is_free").boolean(),
        idle_seconds: amount(device.get("idle_seconds")),
        progress: verdict(device.get("progress")),
        asleep: device.get("runtime_status").is("suspended"),
        vram: pool(device, "vram"),
        gtt: pool(device, "gtt"),
        memory: pool(device, "memory"),
        sensors: sensors(device),
        compute_used: size(device.get("compute_used")).unwrap_or_default(),
        unattributed: size(device.get("vram_unattributed")),
        ..Gpu::default()
    };
    gpu.capabilities.has_gtt_quota = gpu.gtt.total.is_some();
    gpu
}

fn sensors(device: &Object<'_>) -> Sensors {
    let thermometer = |entry: Object<'_>| {
        Some(Temperature {
            channel: whole(entry.get("channel"))?,
            label: entry.get("label").name()?,
            celsius: amount(entry.get("celsius"))?,
            critical: amount(entry.get("crit")),
            emergency: None,
        })
    };
    let reasons = names(device.get("throttle"));
    let power = device.get("power");
    Sensors {
        busy_percent: percent(device.get("busy_percent")),
        temperatures: objects(device.get("temperature_sensors"))
            .take(MAX_LISTED)
            .filter_map(thermometer)
            .collect(),
        power: Power {
            average_watts: amount(power.get("average_w")),
            input_watts: amount(power.get("input_w")),
            cap_watts: amount(power.get("cap_w")),
            label: None,
        },
        clock_mhz: amount(device.get("sclk_mhz")),
        memory_clock_mhz: amount(device.get("mclk_mhz")),
        fan_rpm: whole(device.get("fan_rpm")),
        fan_percent: percent(device.get("fan_percent")),
        throttle: Some(
            Throttle::ALL
                .into_iter()
                .filter(|reason| reasons.iter().any(|name| name == reason.name()))
                .collect(),
        ),
        mig: device.get("mig").boolean(),
        ..Sensors::default()
    }
}

fn owner(user: Option<String>, job: Option<String>, container: Option<Container>) -> Owner {
    let job = job.map(|id| Job { scheduler: "", id });
    Owner {
        uid: None,
        user,
        cgroup: Cgroup {
            job,
            container,
            ..Cgroup::default()
        },
    }
}

fn process(entry: &Object<'_>, gpus: &[Gpu]) -> Option<Process> {
    let container = entry.get("container").object().map(|container| Container {
        name: container.get("name").name().or(container
            .get("id")
            .name()
            .map(|id| id.chars().take(12).collect())),
        pod: container.get("pod").name(),
        pod_uid: container.get("pod_uid").name(),
        namespace: container.get("namespace").name(),
        ..Container::default()
    });
    let info = ProcessInfo {
        name: entry.get("name").name().unwrap_or("?".into()),
        script: entry.get("script").name(),
        task: entry.get("task").name(),
        rank: whole(entry.get("rank")),
        folder: entry.get("folder").name(),
        owner: Owner {
            uid: whole(entry.get("uid")),
            ..owner(
                entry.get("user").name(),
                entry.get("job").get("id").name(),
                container,
            )
        },
        rss: size(entry.get("rss")),
        ..ProcessInfo::default()
    };
    let identity = Identity {
        pid: whole(entry.get("pid"))?,
        role: [Role::Worker, Role::Service]
            .into_iter()
            .find(|role| entry.get("role").is(role.name()))
            .unwrap_or_default(),
        info,
        age_seconds: amount(entry.get("age_seconds")),
        cpu_percent: amount(entry.get("cpu_percent")),
        workers_cpu_percent: amount(entry.get("workers_cpu_percent")),
        progress: verdict(entry.get("progress")),
        ..Identity::default()
    };
    let is_compute = entry.get("kind").is("compute");
    let parts = objects(entry.get("parts")).map(|entry| Part {
        is_compute,
        ..part(&entry, &identity, gpus)
    });
    Some(Process {
        parts: parts.collect(),
        identity,
        models: names(entry.get("models")),
    })
}

fn part(entry: &Object<'_>, identity: &Identity, gpus: &[Gpu]) -> Part {
    let gpu = gpus.iter().find(|gpu| entry.get("gpu").is(&gpu.address));
    let load = amount(entry.get("gpu_percent"));
    let is_whole_cards = entry.get("gpu_percent_source").is("sole-user");
    // The boxes take these two from a part's clients, so one stands for all of them.
    let client = Client {
        evicted: size(entry.get("evicted")).filter(|_| entry.get("evicted_known").is_true()),
        in_system_memory: size(entry.get("in_system_memory")),
        ..Client::unknown(ClientId::OfProcess(identity.pid), identity.pid)
    };
    let mut part = Part {
        gpu: gpu.map(|gpu| gpu.index),
        unified: gpu.is_some_and(|gpu| gpu.integrated),
        source: [Source::Driver, Source::NvidiaSmi]
            .into_iter()
            .find(|source| entry.get("source").is(source.name()))
            .unwrap_or_default(),
        clients: vec![client],
        in_vram: size(entry.get("in_vram")).unwrap_or_default(),
        in_vram_known: entry.get("in_vram_known").is_true(),
        compute_in_vram: size(entry.get("compute_in_vram")).unwrap_or_default(),
        compute_estimated: entry.get("in_vram_estimated").is_true(),
        sampled_percent: load.filter(|_| !is_whole_cards),
        sole_user_percent: load.filter(|_| is_whole_cards),
        ..Part::default()
    };
    part.is_in_use = identity.role == Role::User && part.size() >= MIN_IN_USE;
    part
}

fn finding(entry: &Object<'_>) -> Option<Finding> {
    // A severity of a later release must not pass for good news.
    let severity = Severity::ALL
        .into_iter()
        .find(|severity| entry.get("severity").is(severity.name()))
        .unwrap_or(Severity::Warning);
    let code = entry
        .get("code")
        .name()
        .and_then(|name| Code::named(&name))
        .unwrap_or(Code::Other);
    let message = String::from_iter(entry.get("message").string()?.chars().take(LONGEST_MESSAGE));
    Some(Finding {
        gpu: entry.get("gpu").name(),
        pid: whole(entry.get("pid")),
        ..Finding::new(severity, code, clean(message))
    })
}

/// Adds what the document says only through its processes and findings.
fn complete(gpu: &mut Gpu, processes: &[Process], findings: &[Finding]) {
    let is_user = |process: &&Process| {
        process
            .parts
            .iter()
            .any(|part| part.is_in_use && part.gpu == Some(gpu.index))
    };
    for owner in processes
        .iter()
        .filter(is_user)
        .take(MAX_LISTED)
        .map(|process| &process.identity.info.owner)
    {
        if !gpu.users.contains(owner) {
            gpu.users.push(owner.clone());
        }
    }
    let own = || {
        findings
            .iter()
            .filter(|finding| finding.gpu.as_ref() == Some(&gpu.address))
    };
    gpu.health_reason = own().next().map(|finding| finding.code.name());
    gpu.waste = own().find_map(|finding| match finding.code {
        Code::IdleHolder => Some(Waste::Idle),
        Code::AllocatedUnused => Some(Waste::Unused),
        _ => None,
    });
    let seems_free = gpu.kind == DeviceKind::Gpu
        && gpu.health == Health::Ok
        && !gpu.integrated
        && gpu.is_idle()
        && gpu.users.is_empty()
        && gpu.allocated_to.is_empty()
        && gpu
            .vram
            .used
            .is_some_and(|used| used <= gpu.drivers_own_memory());
    gpu.is_free.get_or_insert(seems_free);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::theme::Theme;
    use crate::view::{boxes, json};
    use crate::wire::json_writer::Spacing;

    const SMALL: &str = r#"{"program":"gpuwho","timestamp":"2026-12-25T03:00:00+01:00","devices":[{"index":0,"address":"a","health":"ok","users":["u"],"vram_total":900,"vram_used":500,"vram_free":400,"vram_unattributed":1,"compute_used":3,"memory_total":900,"memory_used":500,"busy_percent":7,"power":{"average_w":3},"temperature_sensors":[{"channel":1,"label":"x","celsius":40,"crit":90}]}],"processes":[{"pid":1,"age_seconds":9,"container":{"id":"é"},"parts":[{"gpu":"a","in_vram":99999999,"in_vram_known":true,"compute_in_vram":5,"gpu_percent":5}]}],"findings":[{"severity":"info","code":"idle-holder","gpu":"a","message":"m"}]}"#;

    fn drawn(snapshot: &Snapshot) -> String {
        let theme = Theme {
            ascii: false,
            color: false,
            width: 120,
        };
        boxes::render(
            snapshot,
            boxes::Options {
                theme,
                by: None,
                all: false,
                command_lines: false,
            },
        )
    }

    #[test]
    fn a_snapshot_comes_back_with_the_same_rows_of_gpus() {
        let mut sent = crate::model::demo::snapshot(Timestamp::default(), 0.0);
        crate::model::choice::mark_free(&mut sent);
        let answer = parse(json::render(&sent, None, Spacing::OneLine).into()).unwrap();
        let rows = |snapshot| {
            Vec::from_iter(
                drawn(snapshot)
                    .lines()
                    .filter(|line| line.contains("GiB") && !line.contains("host:"))
                    .map(String::from),
            )
        };
        assert_eq!(rows(&answer.snapshot), rows(&sent));
        assert!(!answer.is_of_older_release);
    }

    #[test]
    fn a_flood_of_objects_is_refused() {
        let flood = format!(
            r#"{{"program":"gpuwho","devices":[],"processes":[{}{{}}]}}"#,
            r#"{"pid":1},"#.repeat(MAX_OBJECTS)
        );
        assert_eq!(parse(flood.into()).err().unwrap(), TOO_LARGE);
    }

    #[test]
    fn any_reply_can_be_drawn_and_holds_no_control_character() {
        crate::fuzz::check(&[SMALL], |bytes| {
            let text = parse(bytes.into())
                .map(|answer| drawn(&answer.snapshot))
                .unwrap_or_default();
            assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'));
        });
    }
}
