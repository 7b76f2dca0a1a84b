//! The metrics in Debian's promtool and Prometheus.

use crate::support::http::{get, serve};
use crate::support::*;
use std::process::Stdio;

#[test]
fn promtool_finds_nothing_to_fault() {
    let fakes = [
        Machine::desktop(),
        scenes::sick(),
        scenes::laptop(),
        scenes::kubernetes_node(),
        Machine::new(),
    ];
    let captures = crate::captures::machines().into_iter();
    for machine in fakes
        .into_iter()
        .chain(captures.map(|(machine, _)| machine))
    {
        let metrics = machine.run("--prometheus --pid-labels").out;
        assert_contains(&metrics, "gpuwho_gpus");
        let ran = bare("promtool")
            .args(["check", "metrics"])
            .fed(metrics.as_bytes())
            .ok();
        assert_eq!(ran.out + &ran.err, "");
    }
}

struct Prometheus {
    address: String,
    _process: Background,
    _home: Machine,
}

impl Prometheus {
    /// `scrape` is the rest of a scrape job's settings, as members of a YAML mapping in braces.
    fn start(scrape: &str) -> Prometheus {
        let home = Machine::empty();
        home.write(
            "config.yml",
            format!("scrape_configs: [{{job_name: gpu, scrape_interval: 1s, {scrape}}}]"),
        );
        let mut command = bare("prometheus");
        command
            .args([
                "--config.file=config.yml",
                "--storage.tsdb.path=data",
                "--web.listen-address=127.0.0.1:0",
            ])
            .current_dir(home.root());
        let process = command
            .stderr(Stdio::from(
                std::fs::File::create(home.path("log")).unwrap(),
            ))
            .background();
        let address = wait_for("Prometheus to listen", || {
            let log = std::fs::read_to_string(home.path("log")).unwrap();
            let (_, rest) = log.split_once("msg=\"Listening on\" address=")?;
            let (address, _) = rest.split_once('\n')?;
            Some(address.to_string())
        });
        Prometheus {
            address,
            _process: process,
            _home: home,
        }
    }

    /// Asks until the result is as wanted.
    fn result_where(&self, query: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let encoded = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        wait_for(query, || {
            let (_, body) = get(&self.address, &format!("/api/v1/query?query={encoded}")).ok()?;
            let reply = serde_json::from_str::<Value>(&body).ok()?;
            Some(reply["data"]["result"].clone()).filter(&is_wanted)
        })
    }
}

fn recipes() -> String {
    std::fs::read_to_string(repository().join("docs/recipes.md")).unwrap()
}

#[test]
fn prometheus_sums_memory_by_container_over_two_machines() {
    let machines = [scenes::kubernetes_node(), scenes::kubernetes_node()];
    let servers = machines
        .each_ref()
        .map(|machine| serve(&mut machine.command("serve")));
    let targets = json!(servers.each_ref().map(|server| &server.address));
    let prometheus = Prometheus::start(&format!("static_configs: [{{targets: {targets}}}]"));
    let expected = json!((2 * (4 * 180_000 + 2 * 150_000) * MIB).to_string());
    let query = "sum by (container) (gpuwho_container_memory_bytes)";
    let result = prometheus.result_where(query, |result| result[0]["value"][1] == expected);
    assert_has(&result, json!([{"metric": {"container": "main"}}]));
}

#[test]
fn the_recipes_query_names_who_held_the_most_idle_gpu_hours() {
    let recipes = recipes();
    let (_, rest) = recipes.split_once("idle GPU-hours this week?").unwrap();
    let query = rest.split('`').nth(1).unwrap();
    let machine = nodes::mi300x();
    let server = serve(&mut machine.command("serve"));
    let targets = json!([server.address]);
    let prometheus = Prometheus::start(&format!("static_configs: [{{targets: {targets}}}]"));
    let seconds = |row: &Value| Some(row["value"][1].as_str()?.parse::<f64>().ok()? * 3600.0);
    let result = prometheus.result_where(query, |result| seconds(&result[0]) > Some(2.0));
    assert_has(
        &result,
        json!([{"metric": {"user": "bob"}}, {"metric": {"user": "alice"}}]),
    );
    // Bob's one card does nothing, and each of Alice's five is idle 3% of the time.
    let ratio = seconds(&result[1]).unwrap() / seconds(&result[0]).unwrap();
    assert!((ratio - 0.15).abs() < 0.001, "{result}");
}

#[test]
fn the_recipes_pod_monitor_keeps_the_labels_of_the_gpus_pods() {
    let recipes = recipes();
    let mut rules = recipes.lines().filter_map(|line| line.split_once("- "));
    let (_, rule) = rules.find(|(_, rule)| rule.contains("labeldrop")).unwrap();
    let machine = scenes::kubernetes_node();
    let server = serve(&mut machine.command("serve"));
    // The operator gives every target these labels before it applies a PodMonitor's own rules.
    let labels = json!({"namespace": "monitoring", "pod": "gpuwho-x7", "container": "gpuwho"});
    let target = json!({"targets": [server.address], "labels": labels});
    let prometheus = Prometheus::start(&format!(
        "static_configs: [{target}], relabel_configs: [{rule}]"
    ));
    let query = "sort_desc(sum by (namespace, pod, container) (gpuwho_container_memory_bytes))";
    let result = prometheus.result_where(query, |result| !result[0].is_null());
    assert_eq!(
        result[0]["metric"],
        json!({"namespace": "ml", "pod": "train-0", "container": "main"})
    );
}

#[test]
fn promtool_finds_nothing_to_fault_in_the_totals() {
    for machine in [scenes::kubernetes_node(), nodes::mi300x()] {
        let metrics = serve(&mut machine.command("serve")).get("/metrics");
        assert_contains(&metrics, "gpuwho_user_gpu_energy_joules_total");
        let ran = bare("promtool")
            .args(["check", "metrics"])
            .fed(metrics.as_bytes())
            .ok();
        assert_eq!(ran.out + &ran.err, "");
    }
}

/// What a machine really exports, as series that keep their values for an hour.
fn steady_series(machine: &Machine) -> Vec<Value> {
    let server = serve(&mut machine.command("serve --since 1h"));
    let (_, metrics) = get(&server.address, "/metrics").unwrap();
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let series = |line: &str| {
        let (name, value) = line.rsplit_once(' ').unwrap();
        json!({"series": name, "values": format!("{value}x60")})
    };
    samples.map(series).collect()
}

/// A test for promtool: after `minutes`, exactly the alerts that `firing` lists with their labels.
fn alert_test(series: Vec<Value>, minutes: u32, firing: &[&str]) -> Value {
    let sample = |labels: &&str| json!({"labels": format!("{{{labels}}}"), "value": 1});
    json!({
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [{
            "expr": "count by (alertname, gpu, severity) (ALERTS{alertstate='firing'})",
            "eval_time": format!("{minutes}m"),
            "exp_samples": Vec::from_iter(firing.iter().map(sample)),
        }],
    })
}

#[test]
fn the_alert_rules_fire_when_they_should_and_only_then() {
    let with_log = |message: &str| {
        let machine = Machine::new();
        machine.amdgpu("0000:03:00.0", 10);
        machine.write("proc/uptime", "100.00 100.00\n");
        machine.write("dev/kmsg", format!("3,1,5000000,-;{message}\n"));
        steady_series(&machine)
    };
    let hang = "amdgpu 0000:03:00.0: ring gfx timeout, but soft recovered";
    let one = |name: &str, values: &str| vec![json!({"series": name, "values": values})];
    let unknown = || one("gpuwho_gpu_health{gpu='a',health='unknown'}", "1x60");
    let idle_for_hours = |code: &str| {
        let finding = one(&format!("gpuwho_finding{{gpu='a',code='{code}'}}"), "1x200");
        [one("gpuwho_gpu_idle_seconds{gpu='a'}", "0+60x200"), finding].concat()
    };
    let stuck = "gpuwho_gpu_progress{gpu='a',verdict='stuck'}";
    let tests = [
        alert_test(with_log("Linux version 6.12"), 50, &[]),
        alert_test(
            with_log("amdgpu 0000:03:00.0: GPU reset(1) failed"),
            50,
            &["alertname='GpuFailed',gpu='0000:03:00.0',severity='critical'"],
        ),
        alert_test(with_log(hang), 10, &[]),
        alert_test(
            with_log(hang),
            20,
            &["alertname='GpuSuspect',gpu='0000:03:00.0',severity='warning'"],
        ),
        alert_test(
            with_log("NVRM: GPU 0000:09:00.0: GPU has fallen off the bus."),
            10,
            &["alertname='GpuMachineFault',gpu='0000:09:00.0',severity='critical'"],
        ),
        alert_test(idle_for_hours("idle-holder"), 170, &[]),
        alert_test(idle_for_hours("mig"), 190, &[]),
        alert_test(
            idle_for_hours("idle-holder"),
            190,
            &["alertname='GpuHeldIdle',gpu='a',severity='warning'"],
        ),
        alert_test(one(stuck, "1x3 0x20"), 10, &[]),
        alert_test(
            one(stuck, "1x20"),
            10,
            &["alertname='GpuJobStuck',gpu='a',severity='critical'"],
        ),
        alert_test(unknown(), 20, &[]),
        alert_test(
            unknown(),
            40,
            &["alertname='GpuHealthUnknown',gpu='a',severity='warning'"],
        ),
        alert_test(one("gpuwho_gpus", "8x9 7x2 8x9"), 12, &[]),
        alert_test(
            one("gpuwho_gpus", "8x9 7x50"),
            20,
            &["alertname='GpuMissing',severity='critical'"],
        ),
        alert_test(
            one("up{job='gpuwho'}", "1 0x20"),
            10,
            &["alertname='GpuwhoDown',severity='warning'"],
        ),
    ];

    let home = Machine::empty();
    home.write("rules.yml", gpuwho("generate alerts").ran().ok().out);
    home.write(
        "tests.yml",
        json!({"rule_files": ["rules.yml"], "tests": tests}).to_string(),
    );
    let mut command = bare("promtool");
    command
        .args(["test", "rules", "tests.yml"])
        .current_dir(home.root());
    assert_contains(command.ran().ok().out, "SUCCESS");
}

#[test]
fn every_panel_of_the_dashboard_has_data() {
    let machines = [nodes::mi300x(), scenes::sick(), scenes::kubernetes_node()];
    let servers = machines
        .each_ref()
        .map(|machine| serve(&mut machine.command("serve")));
    let targets = json!(servers.each_ref().map(|server| &server.address));
    let prometheus = Prometheus::start(&format!("static_configs: [{{targets: {targets}}}]"));
    let dashboard = gpuwho("generate grafana").ran().ok().json();
    let query_of = |panel: &Value| {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        query.replace("$instance", ".+").replace("$__range", "24h")
    };
    let panels = items(&dashboard["panels"]);
    assert!(panels.len() > 10);
    for panel in panels {
        prometheus.result_where(&query_of(panel), |result| !result[0].is_null());
    }

    let down = query_of(
        panels
            .iter()
            .find(|panel| panel["title"] == "Machines down")
            .unwrap(),
    );
    prometheus.result_where("count(gpuwho_build_info)", |result| {
        result[0]["value"][1] == "3"
    });
    prometheus.result_where(&down, |result| result[0]["value"][1] == "0");
    drop(servers);
    prometheus.result_where(&down, |result| result[0]["value"][1] == "3");
}

#[test]
fn the_recipes_daemon_set_fits_the_schema_of_kubernetes() {
    let recipes = recipes();
    let mut blocks = recipes
        .split("```")
        .filter_map(|block| block.strip_prefix("yaml\n"));
    let home = Machine::empty();
    home.write(
        "set.yaml",
        blocks
            .find(|block| block.contains("kind: DaemonSet"))
            .unwrap(),
    );
    let ran = bare(crate::installed("python/bin/kubernetes-validate"))
        .arg("--strict")
        .arg(home.path("set.yaml"))
        .ran()
        .ok();
    assert_contains(ran.out + &ran.err, "passed for resource daemonset/gpuwho");
}
