//! The values of the figures that take more than a line to work out.

use crate::snapshot::figure::{FigureValue, Labelled};
use crate::snapshot::gpu::{Gpu, Health, MigInstance, Partition, Presence};
use crate::snapshot::owner::{Allocation, Hold, Owner, OwnerKind, user_names};
use crate::snapshot::sensors::{Link, MemoryErrors, Temperature, Throttle};

const MICROJOULES_PER_JOULE: f64 = 1e6;

pub fn by_health(gpu: &Gpu) -> FigureValue {
    let applies = |health: Health| Labelled::new(health.name(), (gpu.health == health).into());
    Health::ALL.into_iter().map(applies).collect()
}

pub fn presence(gpu: &Gpu) -> FigureValue {
    FigureValue::from(match gpu.presence {
        Presence::Present => "present",
        Presence::NotStarted => "not-started",
        Presence::Hidden => "hidden",
        Presence::Silent | Presence::Failed(_) => "failed",
    })
}

pub fn busy_source(gpu: &Gpu) -> FigureValue {
    let source = if gpu.busy_from_clients {
        "clients"
    } else {
        "device"
    };
    gpu.sensors.busy_percent.map(|_| source).into()
}

pub fn engine_seconds(gpu: &Gpu) -> FigureValue {
    gpu.engine_seconds
        .iter()
        .map(|(engine, &seconds)| Labelled::new(engine, seconds))
        .collect()
}

pub fn by_thermometer(gpu: &Gpu, celsius: fn(&Temperature) -> Option<f64>) -> FigureValue {
    let mut numbers = Vec::new();
    for sensor in gpu.working_thermometers() {
        if let Some(number) = celsius(sensor) {
            numbers.push(Labelled {
                label: unique_name(gpu, sensor),
                number,
                ceiling: sensor.critical,
            });
        }
    }
    FigureValue::Labelled(numbers)
}

/// Two sensors with the same name would merge into one series, so each gets its channel appended.
fn unique_name(gpu: &Gpu, sensor: &Temperature) -> String {
    let name = sensor.name();
    let sensors = gpu.sensors.temperatures.iter();
    if sensors.filter(|other| other.name() == name).count() == 1 {
        name.into()
    } else {
        format!("{name}{}", sensor.channel)
    }
}

pub fn temperatures_by_label(gpu: &Gpu) -> FigureValue {
    let sensors = gpu.sensors.temperatures.iter();
    sensors
        .map(|sensor| Labelled::new(&sensor.label, sensor.celsius))
        .collect()
}

pub fn thermometer(sensor: &Temperature) -> FigureValue {
    FigureValue::Record(vec![
        ("channel", sensor.channel.into()),
        ("label", sensor.label.as_str().into()),
        ("name", sensor.name().into()),
        ("celsius", sensor.celsius.into()),
        ("crit", sensor.critical.into()),
        ("emergency", sensor.emergency.into()),
    ])
}

pub fn power(gpu: &Gpu) -> FigureValue {
    let power = &gpu.sensors.power;
    let is_cap_useful_alone = power.cap_watts.is_some() && !gpu.capabilities.reports_draw_with_cap;
    if power.watts().is_none() && !is_cap_useful_alone {
        return FigureValue::Unknown;
    }
    FigureValue::Record(vec![
        ("average_w", power.average_watts.into()),
        ("input_w", power.input_watts.into()),
        ("cap_w", power.cap_watts.into()),
        ("label", power.label.as_deref().into()),
    ])
}

pub fn energy_joules(gpu: &Gpu) -> FigureValue {
    gpu.sensors
        .energy_microjoules
        .map(|energy| energy as f64 / MICROJOULES_PER_JOULE)
        .into()
}

pub fn fan(gpu: &Gpu) -> FigureValue {
    if let Some(rpm) = gpu.sensors.fan_rpm {
        return rpm.into();
    }
    let duty = gpu.sensors.fan_percent;
    duty.map(|percent| format!("{percent}%")).into()
}

pub fn throttle_reasons(gpu: &Gpu) -> FigureValue {
    let Some(reasons) = &gpu.sensors.throttle else {
        return FigureValue::Unknown;
    };
    reasons
        .iter()
        .map(|reason| FigureValue::from(reason.name()))
        .collect()
}

pub fn throttled_by_reason(gpu: &Gpu) -> FigureValue {
    let Some(reasons) = &gpu.sensors.throttle else {
        return FigureValue::Unknown;
    };
    let applies = |reason: &Throttle| Labelled::new(reason.name(), reasons.contains(reason).into());
    Throttle::ALL.iter().map(applies).collect()
}

pub fn link(link: Link) -> FigureValue {
    FigureValue::Record(vec![
        ("generation", link.generation.into()),
        ("width", link.width.into()),
        ("max_generation", link.max_generation.into()),
        ("max_width", link.max_width.into()),
    ])
}

pub fn bus_errors(gpu: &Gpu) -> FigureValue {
    let Some(errors) = gpu.hardware.bus_errors else {
        return FigureValue::Unknown;
    };
    FigureValue::Record(vec![
        ("correctable", errors.correctable.into()),
        ("nonfatal", errors.nonfatal.into()),
        ("fatal", errors.fatal.into()),
    ])
}

pub fn error_counts(errors: Option<MemoryErrors>) -> FigureValue {
    let Some(errors) = errors else {
        return FigureValue::Unknown;
    };
    FigureValue::Record(vec![
        ("correctable", errors.correctable.into()),
        ("uncorrectable", errors.uncorrectable.into()),
    ])
}

pub fn bad_pages(gpu: &Gpu) -> FigureValue {
    let Some(pages) = gpu.hardware.bad_pages else {
        return FigureValue::Unknown;
    };
    FigureValue::Record(vec![
        ("retired", pages.retired.into()),
        ("pending", pages.pending.into()),
        ("failed", pages.failed.into()),
    ])
}

pub fn xgmi_links(gpu: &Gpu) -> FigureValue {
    let Some(links) = gpu.hardware.xgmi_links else {
        return FigureValue::Unknown;
    };
    FigureValue::Record(vec![
        ("active", links.active.into()),
        ("inactive", links.inactive.into()),
    ])
}

pub fn remapped_rows(gpu: &Gpu) -> FigureValue {
    let Some(rows) = gpu.hardware.remapped_rows else {
        return FigureValue::Unknown;
    };
    FigureValue::Record(vec![
        ("correctable", rows.correctable.into()),
        ("uncorrectable", rows.uncorrectable.into()),
        ("pending", rows.is_pending.into()),
        ("failed", rows.has_failed.into()),
    ])
}

pub fn nvlinks(gpu: &Gpu) -> FigureValue {
    let Some(links) = gpu.hardware.nvlinks else {
        return FigureValue::Unknown;
    };
    FigureValue::Record(vec![
        ("active", links.active.into()),
        ("inactive", links.inactive.into()),
    ])
}

pub fn mig_instance(instance: &MigInstance) -> FigureValue {
    FigureValue::Record(vec![
        ("id", instance.id.into()),
        ("uuid", instance.uuids.first().cloned().into()),
        (
            "uuids",
            instance
                .uuids
                .iter()
                .cloned()
                .map(FigureValue::from)
                .collect(),
        ),
        ("memory_total", instance.memory_total.into()),
        ("memory_used", instance.memory_used.into()),
    ])
}

pub fn partition(partition: &Partition) -> FigureValue {
    FigureValue::Record(vec![
        ("gpu_id", partition.gpu_id.into()),
        ("render_minor", partition.render_minor.into()),
        ("uuid", partition.uuid.as_deref().into()),
        ("memory_total", partition.memory.into()),
    ])
}

pub fn users(gpu: &Gpu) -> FigureValue {
    user_names(&gpu.users)
        .into_iter()
        .map(FigureValue::Text)
        .collect()
}

pub fn allocation_names(gpu: &Gpu) -> FigureValue {
    let names = gpu.allocated_to.iter().map(Allocation::name);
    names
        .chain(gpu.holds.iter().map(hold_name))
        .map(FigureValue::Text)
        .collect()
}

fn hold_name(hold: &Hold) -> String {
    format!("hold of {}", hold.user())
}

pub fn takers(gpu: &Gpu) -> FigureValue {
    gpu.holds
        .iter()
        .map(|hold| FigureValue::Text(hold.user()))
        .collect()
}

pub fn allocations(gpu: &Gpu) -> FigureValue {
    let record = |name: String, owner: &Owner, is_claimed: bool, is_hold: bool| {
        FigureValue::Record(vec![
            ("name", name.into()),
            ("user", OwnerKind::User.of(owner).into()),
            ("job", OwnerKind::Job.of(owner).into()),
            ("pod", OwnerKind::Pod.of(owner).into()),
            ("container", OwnerKind::Container.of(owner).into()),
            ("claimed", is_claimed.into()),
            ("hold", is_hold.into()),
        ])
    };
    let allocations = gpu
        .allocated_to
        .iter()
        .map(|given| record(given.name(), &given.owner, given.is_claimed, false));
    let holds = gpu
        .holds
        .iter()
        .map(|hold| record(hold_name(hold), &hold.owner, false, true));
    allocations.chain(holds).collect()
}
