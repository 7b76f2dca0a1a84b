//! `gpuwho generate grafana`: a dashboard in Grafana's JSON model.

use crate::wire::json_writer::{Fields, Spacing, ToJson, With, Writer, document, each};

/// Grafana's grid has this many columns.
const GRID_WIDTH: u32 = 24;
/// That of Grafana 10. Later releases migrate it.
const SCHEMA_VERSION: u32 = 38;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    /// A number that is red unless it is 0.
    Alarm,
    Chart,
    Table,
    Bars,
}

struct Panel {
    title: &'static str,
    kind: Kind,
    /// Grafana's name for it.
    unit: &'static str,
    legend: &'static str,
    /// `HOSTS` stands for the matcher of the chosen machines.
    query: &'static str,
}

const fn panel(
    title: &'static str,
    kind: Kind,
    unit: &'static str,
    legend: &'static str,
    query: &'static str,
) -> Panel {
    Panel {
        title,
        kind,
        unit,
        legend,
        query,
    }
}

const EACH_GPU: &str = "{{instance}} {{gpu}}";

#[rustfmt::skip]
const PANELS: [Panel; 14] = [
    panel("GPUs", Kind::Number, "none", "", "sum(gpuwho_gpus{HOSTS})"),
    panel("Failed", Kind::Alarm, "none", "", r#"sum(gpuwho_gpu_health{HOSTS,health="failed"})"#),
    panel("Suspect", Kind::Alarm, "none", "", r#"sum(gpuwho_gpu_health{HOSTS,health="suspect"})"#),
    panel("Not checked", Kind::Alarm, "none", "", r#"sum(gpuwho_gpu_health{HOSTS,health="unknown"})"#),
    panel("GPUs of stuck jobs", Kind::Alarm, "none", "",
        r#"sum(gpuwho_gpu_progress{HOSTS,verdict="stuck"}) or 0 * sum(gpuwho_gpus{HOSTS})"#),
    // A machine that is down would otherwise take its failed cards out of the counts.
    panel("Machines down", Kind::Alarm, "none", "",
        "sum(1 - up{HOSTS} and on (job, instance) last_over_time(gpuwho_build_info[7d]))"),
    panel("Warnings", Kind::Table, "none", "",
        r#"max by (instance, gpu, code, severity) (gpuwho_finding{HOSTS,severity=~"warning|critical"})"#),
    panel("GPUs by their job's verdict", Kind::Chart, "none", "{{verdict}}", "sum by (verdict) (gpuwho_gpu_progress{HOSTS})"),
    panel("Load", Kind::Chart, "percentunit", EACH_GPU, "gpuwho_gpu_busy_ratio{HOSTS}"),
    panel("Memory in use", Kind::Chart, "percentunit", EACH_GPU,
        "gpuwho_gpu_memory_used_bytes{HOSTS} / gpuwho_gpu_memory_total_bytes"),
    panel("Power", Kind::Chart, "watt", "{{instance}}", "sum by (instance) (gpuwho_gpu_power_watts{HOSTS})"),
    panel("Hottest sensor", Kind::Chart, "celsius", "{{instance}}", "max by (instance) (gpuwho_gpu_temperature_celsius{HOSTS})"),
    panel("Memory by user", Kind::Chart, "bytes", "{{user}}", "sum by (user) (gpuwho_user_memory_bytes{HOSTS})"),
    panel("Idle GPU-hours by user", Kind::Bars, "none", "{{user}}",
        "sort_desc(sum by (user) (increase(gpuwho_user_gpu_idle_seconds_total{HOSTS}[$__range])) / 3600)"),
];

/// Where a panel lies on the grid.
#[derive(Default)]
struct Place {
    x: u32,
    y: u32,
    width: u32,
    height: u32,
}

impl Place {
    /// To the right of this one, or else at the start of the next row.
    fn next(&self, kind: Kind) -> Place {
        let (width, height) = if matches!(kind, Kind::Number | Kind::Alarm) {
            (4, 4)
        } else {
            (12, 8)
        };
        match self.x + self.width {
            x if x + width <= GRID_WIDTH => Place {
                x,
                y: self.y,
                width,
                height,
            },
            _ => Place {
                x: 0,
                y: self.y + self.height,
                width,
                height,
            },
        }
    }
}

fn object<'a>(fields: &'a Fields<'a>) -> impl ToJson + 'a {
    With(move |out: &mut Writer| out.object(fields))
}

fn data_source() -> impl ToJson {
    object(&[("type", &"prometheus"), ("uid", &"${source}")])
}

pub fn render() -> String {
    let panels = With(|out: &mut Writer| {
        let mut place = Place::default();
        out.array_with(|out| {
            for (number, panel) in (1..).zip(&PANELS) {
                place = place.next(panel.kind);
                out.begin_item();
                write_panel(out, number, panel, &place);
            }
        })
    });
    let variables = With(|out: &mut Writer| {
        out.array(&[
            &object(&[
                ("name", &"source"),
                ("label", &"Prometheus"),
                ("type", &"datasource"),
                ("query", &"prometheus"),
            ]),
            &object(&[
                ("name", &"instance"),
                ("label", &"Machines"),
                ("type", &"query"),
                ("datasource", &data_source()),
                ("query", &"label_values(gpuwho_build_info, instance)"),
                ("refresh", &2_u32),
                ("multi", &true),
                ("includeAll", &true),
                ("allValue", &".+"),
            ]),
        ])
    });
    let dashboard = With(|out: &mut Writer| {
        out.object(&[
            ("uid", &"gpuwho"),
            ("title", &"GPUs (gpuwho)"),
            ("schemaVersion", &SCHEMA_VERSION),
            ("refresh", &"1m"),
            ("time", &object(&[("from", &"now-24h"), ("to", &"now")])),
            ("templating", &object(&[("list", &variables)])),
            ("panels", &panels),
        ])
    });
    document(&dashboard, Spacing::Indented) + "\n"
}

fn write_panel(out: &mut Writer, number: u32, panel: &Panel, place: &Place) {
    let kind = match panel.kind {
        Kind::Number | Kind::Alarm => "stat",
        Kind::Chart => "timeseries",
        Kind::Table => "table",
        Kind::Bars => "bargauge",
    };
    let colours: &[(&str, Option<u32>)] = match panel.kind {
        Kind::Alarm => &[("green", None), ("red", Some(1))],
        _ => &[("blue", None)],
    };
    let steps = each(colours.iter(), |out, (colour, from)| {
        out.object(&[("color", colour), ("value", from)])
    });
    let defaults = With(|out: &mut Writer| {
        out.object(&[
            ("unit", &panel.unit),
            ("min", &0_u32),
            (
                "thresholds",
                &object(&[("mode", &"absolute"), ("steps", &steps)]),
            ),
        ])
    });
    let target = With(|out: &mut Writer| {
        out.object(&[
            ("refId", &"A"),
            (
                "expr",
                &panel.query.replace("HOSTS", "instance=~\"$instance\""),
            ),
            ("legendFormat", &panel.legend),
            ("instant", &(panel.kind != Kind::Chart)),
            (
                "format",
                &if panel.kind == Kind::Table {
                    "table"
                } else {
                    "time_series"
                },
            ),
        ])
    });
    out.object(&[
        ("id", &number),
        ("type", &kind),
        ("title", &panel.title),
        (
            "gridPos",
            &object(&[
                ("x", &place.x),
                ("y", &place.y),
                ("w", &place.width),
                ("h", &place.height),
            ]),
        ),
        ("datasource", &data_source()),
        ("fieldConfig", &object(&[("defaults", &defaults)])),
        ("targets", &vec![target]),
    ]);
}
