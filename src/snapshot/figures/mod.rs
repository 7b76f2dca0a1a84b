//! The table of a GPU's figures. The JSON, `gpuwho gpus`, the metrics, recordings and the live
//! view's averages all go through it.
//!
//! Users depend on every name here. Add new names, but never rename or remove one.

mod values;

use super::figure::{Figure, FigureValue, GpuFigure};
use super::gpu::Gpu;
use super::panel::Metric::{
    GpuAsleep, GpuClock, GpuFan, GpuFanDuty, GpuLoad, GpuMemory, GpuPower, GpuTemperature,
    GpuThrottle,
};
use super::panel::Unit::{Bytes, Celsius, Megahertz, Number, Percent, Rpm, Switch, Watts};
use super::sensors::Recovery;
use values::*;

const fn figure(
    title: &'static str,
    unit: super::panel::Unit,
    get: fn(&Gpu) -> FigureValue,
) -> GpuFigure {
    Figure::new(title, unit, get)
}

/// A figure without a unit: a name, a count, or a list or record of values.
const fn plain(title: &'static str, get: fn(&Gpu) -> FigureValue) -> GpuFigure {
    figure(title, Number, get)
}

/// In the order of the JSON's keys.
pub static FIGURES: &[GpuFigure] = &[
    plain("Its number, in the order of addresses", |gpu| {
        gpu.index.0.into()
    })
    .json("index")
    .column(&["index", "gpu"]),
    plain("PCI address or platform name", |gpu| {
        gpu.address.as_str().into()
    })
    .json("address")
    .column(&["address"]),
    plain("Product name", |gpu| gpu.name.as_str().into())
        .json("name")
        .column(&["name"]),
    plain("gpu or npu", |gpu| gpu.kind.name().into())
        .json("kind")
        .column(&["kind"]),
    plain("For CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES", |gpu| {
        gpu.uuid.as_deref().into()
    })
    .json("uuid")
    .column(&["uuid"]),
    plain("Maker", |gpu| gpu.vendor.as_deref().into())
        .json("vendor")
        .column(&["vendor"]),
    plain("Kernel driver", |gpu| gpu.driver.as_deref().into())
        .json("driver")
        .column(&["driver"]),
    plain("Version of that driver", |gpu| {
        gpu.driver_version.as_deref().into()
    })
    .json("driver_version")
    .column(&["driver_version"]),
    plain("ok, suspect, failed or unknown", |gpu| {
        gpu.health.name().into()
    })
    .json("health")
    .column(&["health"]),
    figure("Whether this is its health", Switch, by_health)
        .metric("gpu_health")
        .label("health"),
    plain("Who works on it", users)
        .json("users")
        .column(&["users"]),
    plain("Whether it is healthy, idle and nobody's", |gpu| {
        gpu.is_free.into()
    })
    .json("is_free"),
    plain("Whose launched commands hold it", takers).column(&["taken_by"]),
    plain(
        "The jobs, pods and commands that it was given to",
        allocation_names,
    )
    .column(&["allocated_to"]),
    plain("The same, in detail", allocations).json("allocated_to"),
    plain("Seconds for which it has been idle", |gpu| {
        gpu.idle_seconds.into()
    })
    .json("idle_seconds")
    .column(&["idle_for"])
    .metric("gpu_idle_seconds"),
    plain(
        "The worst verdict on a job there, as `why` gives it",
        |gpu| gpu.progress.map(|verdict| verdict.name()).into(),
    )
    .json("progress")
    .column(&["progress"]),
    plain("Whether its vendor's interface finds it", presence).json("presence"),
    plain("Whether it works in the machine's memory", |gpu| {
        gpu.integrated.into()
    })
    .json("integrated"),
    plain("Where its figures came from", |gpu| {
        gpu.source.name().into()
    })
    .json("source"),
    plain("Power state", |gpu| gpu.runtime_status.as_deref().into())
        .json("runtime_status")
        .column(&["state"]),
    figure("Whether it is suspended", Switch, |gpu| gpu.asleep.into())
        .metric("gpu_asleep")
        .panel(GpuAsleep),
    plain("Whether its sensors are an earlier reading's", |gpu| {
        gpu.held.into()
    })
    .json("held"),
    figure("VRAM alone", Bytes, |gpu| gpu.vram.total.into())
        .json("vram_total")
        .column(&["vram_total"]),
    figure("VRAM in use", Bytes, |gpu| gpu.vram.used.into())
        .json("vram_used")
        .column(&["vram_used"])
        .average("vram_used"),
    figure("VRAM not in use", Bytes, |gpu| gpu.vram.free.into())
        .json("vram_free")
        .column(&["vram_free"]),
    figure("VRAM in use, as the driver says", Bytes, |gpu| {
        gpu.vram.reported.into()
    })
    .json("vram_used_reported"),
    figure("VRAM that no visible process accounts for", Bytes, |gpu| {
        gpu.unattributed.into()
    })
    .json("vram_unattributed")
    .metric("gpu_memory_unattributed_bytes"),
    figure("VRAM held outside this container", Bytes, |gpu| {
        gpu.outside.into()
    })
    .json("vram_outside"),
    figure("VRAM held by compute jobs", Bytes, |gpu| {
        gpu.compute_used.into()
    })
    .json("compute_used"),
    figure("GTT quota", Bytes, |gpu| gpu.gtt.total.into())
        .json("gtt_total")
        .column(&["gtt_total"]),
    figure("System memory in use by the GPU", Bytes, |gpu| {
        gpu.gtt.used.into()
    })
    .json("gtt_used")
    .column(&["gtt_used"])
    .metric("gpu_gtt_used_bytes")
    .average("gtt_used"),
    figure("GTT in use, as the driver says", Bytes, |gpu| {
        gpu.gtt.reported.into()
    })
    .json("gtt_used_reported"),
    figure("VRAM, or unified memory", Bytes, |gpu| {
        gpu.memory.total.into()
    })
    .json("memory_total")
    .column(&["total"])
    .metric("gpu_memory_total_bytes"),
    figure("Memory in use", Bytes, |gpu| gpu.memory.used.into())
        .json("memory_used")
        .column(&["used"])
        .metric("gpu_memory_used_bytes")
        .panel(GpuMemory)
        .up_to(|gpu| gpu.memory.total.into()),
    figure("Memory that can still be allocated", Bytes, |gpu| {
        gpu.memory.free.into()
    })
    .json("memory_free")
    .column(&["free"])
    .metric("gpu_memory_free_bytes"),
    // An integrated GPU's memory in use includes its GTT already.
    figure("A card's GTT in use", Bytes, |gpu| {
        gpu.gtt.used.filter(|_| !gpu.integrated).into()
    })
    .panel(GpuMemory)
    .variant("GTT"),
    figure("Load", Percent, |gpu| gpu.sensors.busy_percent.into())
        .json("busy_percent")
        .column(&["load", "busy"])
        .metric("gpu_busy_ratio")
        .panel(GpuLoad),
    figure("Load over time", Percent, |gpu| gpu.load_over_time().into()).average("busy"),
    plain("Where the load came from", busy_source).json("busy_source"),
    figure("Load of the memory controller", Percent, |gpu| {
        gpu.sensors.memory_busy_percent.into()
    })
    .json("memory_busy_percent")
    .column(&["memory_load"])
    .metric("gpu_memory_busy_ratio")
    .panel(GpuLoad)
    .variant("memory bus"),
    figure("Busy time of all clients seen", Number, engine_seconds)
        .metric("gpu_engine_busy_seconds_total")
        .label("engine"),
    figure("Hottest sensor", Celsius, |gpu| {
        gpu.hottest().map(|sensor| sensor.celsius).into()
    })
    .column(&["temp", "temperature"]),
    figure("Temperature", Celsius, |gpu| {
        by_thermometer(gpu, |sensor| Some(sensor.celsius))
    })
    .metric("gpu_temperature_celsius")
    .label("sensor")
    .panel(GpuTemperature),
    figure("Critical temperature", Celsius, |gpu| {
        by_thermometer(gpu, |sensor| sensor.critical)
    })
    .metric("gpu_temperature_limit_celsius")
    .label("sensor"),
    figure(
        "Temperature, under the driver's labels",
        Celsius,
        temperatures_by_label,
    )
    .json("temperatures")
    .average("temp:"),
    plain("Each thermometer", |gpu| {
        gpu.sensors.temperatures.iter().map(thermometer).collect()
    })
    .json("temperature_sensors"),
    figure("Degrees left before its clocks drop", Celsius, |gpu| {
        gpu.sensors.margin_celsius.into()
    })
    .json("temperature_margin")
    .column(&["temp_margin"])
    .metric("gpu_temperature_margin_celsius"),
    figure("Power draw", Watts, |gpu| gpu.sensors.power.watts().into())
        .json("power_watts")
        .column(&["power"])
        .metric("gpu_power_watts")
        .average("power")
        .panel(GpuPower)
        .up_to(|gpu| gpu.sensors.power.cap_watts.into()),
    figure("Power limit", Watts, |gpu| {
        gpu.sensors.power.cap_watts.into()
    })
    .json("power_cap_watts")
    .column(&["power_cap"])
    .metric("gpu_power_cap_watts"),
    plain("Each power reading", power).json("power"),
    figure("Energy used", Number, energy_joules)
        .json("energy_joules")
        .metric("gpu_energy_joules_total"),
    figure("Core clock", Megahertz, |gpu| gpu.sensors.clock_mhz.into())
        .json("sclk_mhz")
        .column(&["clock"])
        .average("sclk")
        .metric("gpu_clock_hertz")
        .label("clock")
        .panel(GpuClock)
        .variant("core"),
    figure("Memory clock", Megahertz, |gpu| {
        gpu.sensors.memory_clock_mhz.into()
    })
    .json("mclk_mhz")
    .column(&["memory_clock"])
    .average("mclk")
    .metric("gpu_clock_hertz")
    .label("clock")
    .panel(GpuClock)
    .variant("memory"),
    plain("Fan speed in rpm, or else its duty with a % sign", fan).column(&["fan"]),
    figure("Fan speed", Rpm, |gpu| gpu.sensors.fan_rpm.into())
        .json("fan_rpm")
        .column(&["fan_rpm"])
        .metric("gpu_fan_rpm")
        .panel(GpuFan),
    figure("Fan duty", Percent, |gpu| gpu.sensors.fan_percent.into())
        .json("fan_percent")
        .column(&["fan_percent"])
        .metric("gpu_fan_ratio")
        .panel(GpuFanDuty),
    plain("Why its clocks are held down", throttle_reasons)
        .json("throttle")
        .column(&["throttle"]),
    figure(
        "Whether this holds the clocks down",
        Switch,
        throttled_by_reason,
    )
    .metric("gpu_throttled")
    .label("reason")
    .panel(GpuThrottle),
    plain("Its PCIe link", |gpu| gpu.hardware.link.map(link).into()).json("pcie"),
    plain("Width of the link", |gpu| {
        gpu.hardware.link.and_then(|link| link.width).into()
    })
    .metric("gpu_pcie_lanes"),
    plain("Width that both ends allow", |gpu| {
        gpu.hardware.link.and_then(|link| link.max_width).into()
    })
    .metric("gpu_pcie_max_lanes"),
    plain("Speed of the link", |gpu| {
        gpu.hardware.link.and_then(|link| link.generation).into()
    })
    .metric("gpu_pcie_generation"),
    plain("AER errors", bus_errors)
        .json("pcie_errors")
        .metric("gpu_pcie_errors_total")
        .label("kind"),
    plain("RAS or ECC errors", |gpu| {
        error_counts(gpu.hardware.memory_errors)
    })
    .json("memory_errors")
    .metric("gpu_memory_errors_total")
    .label("kind"),
    plain("Pages of memory that have had errors", bad_pages)
        .json("bad_pages")
        .metric("gpu_bad_pages")
        .label("state"),
    plain("What it needs in order to work again", |gpu| {
        gpu.hardware.recovery.map(Recovery::name).into()
    })
    .json("recovery_action")
    .column(&["recovery"]),
    plain("Rows of memory that were replaced", remapped_rows)
        .json("remapped_rows")
        .metric("gpu_remapped_rows")
        .label("kind"),
    plain("Its registration with the NVSwitch fabric", |gpu| {
        gpu.hardware
            .fabric
            .as_ref()
            .map(|fabric| fabric.state.name())
            .into()
    })
    .json("fabric"),
    plain("NVLink links", nvlinks)
        .json("nvlinks")
        .metric("gpu_nvlinks")
        .label("state"),
    plain("Its XGMI hive", |gpu| gpu.xgmi_hive.as_deref().into()).json("xgmi_hive"),
    plain("XGMI links", xgmi_links)
        .json("xgmi_links")
        .metric("gpu_xgmi_links")
        .label("state"),
    plain("Errors on its XGMI links", |gpu| {
        error_counts(gpu.hardware.xgmi_errors)
    })
    .json("xgmi_errors")
    .metric("gpu_xgmi_errors_total")
    .label("kind"),
    plain("Compute partition mode", |gpu| {
        gpu.hardware.compute_partition.as_deref().into()
    })
    .json("compute_partition"),
    plain("Memory partition mode", |gpu| {
        gpu.hardware.memory_partition.as_deref().into()
    })
    .json("memory_partition"),
    plain("Each partition", |gpu| {
        gpu.partitions.iter().map(partition).collect()
    })
    .json("partitions"),
    plain("Whether MIG is on", |gpu| gpu.sensors.mig.into()).json("mig"),
    plain("Each MIG instance", |gpu| {
        gpu.mig_instances.iter().map(mig_instance).collect()
    })
    .json("mig_instances"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_taken_twice() {
        let mut names = std::collections::BTreeSet::new();
        for figure in FIGURES {
            let variant = figure.variant;
            let mut own = Vec::from_iter(
                figure
                    .column_names
                    .iter()
                    .map(|name| format!("column {name}")),
            );
            own.extend(figure.json_key.map(|key| format!("key {key}")));
            own.extend(figure.average_key.map(|key| format!("average {key}")));
            own.extend(
                figure
                    .metric_name
                    .map(|name| format!("metric {name} {variant}")),
            );
            own.extend(
                figure
                    .panel
                    .map(|panel| format!("panel {} {variant}", panel.key())),
            );
            assert!(!own.is_empty(), "{} is in no output", figure.title);
            for name in own {
                assert!(names.insert(name.clone()), "{name}");
            }
        }
    }

    #[test]
    fn a_figure_has_its_panels_unit() {
        for figure in FIGURES {
            assert!(
                figure.panel.is_none_or(|panel| panel.unit() == figure.unit),
                "{}",
                figure.title
            );
        }
    }
}
