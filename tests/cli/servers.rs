use crate::support::mock::{Mock, ok};
use crate::support::*;
use std::io::Write;

fn probe(machine: &Machine) -> Value {
    let mut json = machine.run("--json --probe").json();
    json["servers"]
        .as_array_mut()
        .unwrap()
        .retain(|server| !server["pid"].is_null());
    json
}

fn one_model(name: &str) -> Mock {
    Mock::replying(&[("/v1/models", ok(json!({"data": [{"id": name}]})))])
}

#[test]
fn each_ollama_model_is_tied_to_its_runner() {
    let model = |name, size, vram| {
        json!({
            "name": name,
            "size": size * GIB,
            "size_vram": vram * GIB,
            "context_length": 8192,
            "expires_at": "2319-01-01T00:00:00Z",
            "details": {"quantization_level": "Q4_K_M"}
        })
    };
    let mock = Mock::replying(&[
        (
            "/api/ps",
            ok(json!({"models": [model("big:70b", 12, 9), model("small:3b", 4, 4)]})),
        ),
        (
            "big:70b",
            ok(json!({"modelfile": "# FROM big\nFROM /m/blobs/sha256-bb\n"})),
        ),
        (
            "small:3b",
            ok(json!({"modelfile": "FROM /m/blobs/sha256-aa"})),
        ),
    ]);
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 10500);
    machine.server(100, "ollama serve", &mock).set(
        "environ",
        format!("OLLAMA_HOST=example.com:{}/evil\0", mock.port()),
    );
    machine
        .process(101, "ollama runner --model /m/blobs/sha256-aa --port 1")
        .child_of(100)
        .client(&card, 1, &vram(1024, 0));
    machine
        .process(102, "llama-server --model /m/blobs/sha256-bb --port 2")
        .child_of(100)
        .client(&card, 2, &vram(9400, 0));
    machine.process(200, "ollama run big");
    let json = probe(&machine);
    assert_has(
        &json["processes"],
        json!([{"pid": 102, "models": ["big:70b"]}, {"pid": 101, "models": ["small:3b"]}]),
    );
    let details = json!([
        {"gpu_share_percent": 75, "gpu_memory": 9400 * MIB, "quantization": "Q4_K_M"},
        {"pids": [101]}
    ]);
    assert_has(
        &json,
        json!({
            "servers": [{"kind": "Ollama", "status": "ok", "model_details": details}],
            "ollama_running": true
        }),
    );
    assert_eq!(
        json["ollama_models"][1],
        json!({"name": "small:3b", "size": 4 * GIB, "size_vram": 4 * GIB})
    );
    assert_eq!(
        codes(&json),
        ["warning model-on-cpu", "warning model-memory-mismatch"]
    );
    assert_eq!(mock.paths(), ["/api/ps", "/api/show", "/api/show"]);
    let diagnosis = machine.run("doctor --probe --json").json();
    assert_eq!(
        finding(&diagnosis, "model-on-cpu"),
        finding(&json, "model-on-cpu")
    );
    crate::boxes::assert_golden(
        "ollama",
        &machine
            .text("--probe")
            .replace(&mock.port().to_string(), "11434"),
    );
}

#[test]
fn every_kind_reports_what_is_loaded_and_not_what_is_available() {
    let listed = json!({"data": [{"id": "m", "root": "r"}, {"id": "alias", "root": "r"}]});
    let cases = [
        (
            "python3 /bin/vllm serve x --port PORT",
            "vLLM",
            "/v1/models",
            listed.clone(),
        ),
        (
            "python3 -m sglang.launch_server --port=PORT",
            "SGLang",
            "/v1/models",
            listed.clone(),
        ),
        (
            "text-generation-launcher --port PORT",
            "TGI",
            "/v1/models",
            listed,
        ),
        (
            "ape x.llamafile",
            "llamafile",
            "/v1/models",
            json!({"data": [{"id": "m"}]}),
        ),
        (
            "lm-studio",
            "LM Studio",
            "/api/v1/models",
            json!({
                "models": [
                    {"key": "n", "loaded_instances": []},
                    {"key": "m", "loaded_instances": [{}]}
                ]
            }),
        ),
        (
            "llmster",
            "LM Studio",
            "/api/v0/models",
            json!({"data": [{"id": "n", "state": "not-loaded"}, {"id": "m", "state": "loaded"}]}),
        ),
        (
            "python koboldcpp.py x PORT",
            "KoboldCpp",
            "/api/v1/model",
            json!({"result": "koboldcpp/m"}),
        ),
        (
            "local-ai run --address :PORT",
            "LocalAI",
            "/system",
            json!({"loaded_models": [{"id": "m"}]}),
        ),
        (
            "llama-swap -listen :PORT",
            "llama-swap",
            "/running",
            json!({"running": [{"model": "m", "state": "ready"}]}),
        ),
        (
            "lemond",
            "Lemonade",
            "/api/v1/health",
            json!({"all_models_loaded": [{"model_name": "m"}]}),
        ),
    ];
    for (command, kind, path, reply) in cases {
        let machine = Machine::new();
        let mock = Mock::replying(&[(path, ok(reply))]);
        machine.server(100, command, &mock);
        machine.process(101, "helper").child_of(100).client(
            &machine.amdgpu("0000:03:00.0", 900),
            1,
            &vram(800, 0),
        );
        let want = json!({
            "servers": [{"kind": kind, "state": "ready", "models": ["m"]}],
            "processes": [{"models": ["m"]}]
        });
        assert_has(&probe(&machine), want);
    }
}

#[test]
fn load_is_read_even_under_a_key_and_tokens_become_a_rate() {
    let tokens = std::sync::atomic::AtomicU64::new(0);
    let mock = Mock::at("127.0.0.1:0", move |request, stream| {
        let count = tokens.fetch_add(50, std::sync::atomic::Ordering::Relaxed);
        let metrics = ok(format!(
            "vllm:num_requests_running 3\n\
             vllm:kv_cache_usage_perc 0.5\n\
             vllm:generation_tokens_total {count}\n"
        ));
        let _ = stream.write_all(if request.contains("/metrics") {
            metrics.as_bytes()
        } else {
            b"HTTP/1.1 401 No\r\n\r\n"
        });
    });
    let machine = Machine::new();
    machine.server(100, "vllm serve --api-key SECRET --port PORT", &mock);
    let ran = machine.run("--json --probe --sample 0.5");
    let server = &ran.json()["servers"][0];
    assert_has(
        server,
        json!({
            "state": "needs-key",
            "requests_running": 3,
            "requests_waiting": null,
            "kv_cache_percent": 50
        }),
    );
    assert!(
        (10.0..=400.0).contains(&server["tokens_per_second"].as_f64().unwrap()),
        "{server}"
    );
    assert_lacks(ran.out, "SECRET");
}

#[test]
fn only_a_confirmed_port_gets_a_request() {
    let api = one_model("m");
    let zeromq = one_model("z");
    let strangers = one_model("s");
    let status = |command: &str, listening: &[&Mock]| {
        let machine = Machine::new();
        let server = machine.process(
            100,
            &command
                .replace("API", &api.port().to_string())
                .replace("OTHER", &strangers.port().to_string()),
        );
        for mock in listening {
            server.listens(mock.address);
        }
        machine.process(200, "sshd").listens(strangers.address);
        probe(&machine)["servers"][0]["status"].clone()
    };
    assert_eq!(
        status("vllm serve --host 192.0.2.1 --port API", &[&zeromq, &api]),
        "ok"
    );
    assert_eq!(status("vllm serve --config c.yaml", &[&api]), "ok");
    assert_eq!(
        status("vllm serve --config c.yaml", &[&zeromq, &api]),
        "port unknown"
    );
    assert_eq!(status("vllm serve --port API", &[&zeromq]), "port unknown");
    assert_eq!(status("vllm serve --headless", &[&zeromq]), "port unknown");
    assert_eq!(status("llama-server --port OTHER", &[]), "port unknown");
    assert_eq!(zeromq.paths().len(), 0);
    assert_eq!(strangers.paths().len(), 0);
}

#[test]
fn lemonades_configured_port_is_told_from_its_websocket() {
    let health = json!({"all_models_loaded": [{"model_name": "qwen"}]});
    let mock = Mock::replying(&[("/api/v1/health", ok(health))]);
    let machine = Machine::new();
    machine.amdgpu("0000:03:00.0", 10);
    let server = machine.server(100, "lemond", &mock);
    server.listens("127.0.0.1:9001".parse().unwrap());
    // Nothing is asked until the port is known to be the mock's.
    assert_eq!(
        machine.json()["servers"][0]["address"],
        mock.address.to_string()
    );
    assert_eq!(probe(&machine)["servers"][0]["models"], json!(["qwen"]));
}

#[test]
fn wildcard_binds_are_reached_through_loopback() {
    let mock = one_model("m");
    for wildcard in ["0.0.0.0", "[::]"] {
        // Bound here too, so that the request to ::1 can reach nobody else.
        let reply = ok(json!({"data": [{"id": "m"}]}));
        if wildcard == "[::]" && std::net::TcpListener::bind("[::1]:0").is_ok() {
            Mock::at(&format!("[::1]:{}", mock.port()), move |_, stream| {
                let _ = stream.write_all(reply.as_bytes());
            });
        }
        let machine = Machine::new();
        let address = format!("{wildcard}:{}", mock.port());
        machine
            .process(100, "llama-server")
            .listens(address.parse().unwrap());
        assert_has(
            &probe(&machine)["servers"],
            json!([{"address": address, "models": ["m"]}]),
        );
    }
}

#[test]
fn no_socket_is_opened_without_probing_or_into_another_namespace() {
    let machine = Machine::new();
    let mock = one_model("m");
    let server = machine.server(100, "llama-server", &mock);
    for flag in ["", "--no-probe"] {
        let json = machine
            .command(&format!("--json {flag}"))
            .env("OLLAMA_HOST", mock.address.to_string())
            .ran()
            .json();
        assert_has(
            &json["servers"],
            json!([{"status": "not asked: probing is off"}]),
        );
    }
    server.link("ns/net", "net:[2]");
    machine.link("proc/1/ns/net", "net:[1]");
    assert_contains(
        &probe(&machine)["servers"][0]["status"],
        "network namespace",
    );
    assert_eq!(mock.paths().len(), 0);
}

#[test]
fn ollama_host_is_the_fallback_and_proxies_and_redirects_are_not_followed() {
    let elsewhere = one_model("x");
    let redirect = format!(
        "HTTP/1.1 302 Found\r\nLocation: http://{}/\r\n\r\n",
        elsewhere.address
    );
    let mock = Mock::replying(&[
        (
            "/pre/api/ps",
            ok(json!({"models": [{"name": "m", "size": null}]})),
        ),
        ("/moved", redirect),
    ]);
    let servers = |host: String| {
        let machine = Machine::new();
        machine
            .command("--json --probe")
            .env("OLLAMA_HOST", host)
            .env("http_proxy", elsewhere.address.to_string())
            .ran()
            .json()["servers"]
            .clone()
    };
    assert_has(
        &servers(format!(" 'http://localhost:{}/pre/' ", mock.port())),
        json!([{"pid": null, "remote": false, "models": ["m"]}]),
    );
    let with_password = servers(format!("http://bob:S3/CRET@127.0.0.1:{}/pre", mock.port()));
    assert_has(&with_password, json!([{"models": ["m"]}]));
    assert_lacks(with_password, "CRET");
    assert_has(
        &servers(format!(":{}/moved", mock.port())),
        json!([{"status": "HTTP 302"}]),
    );
    assert_has(
        &servers("ollama.com".into()),
        json!([{"remote": true, "status": "not asked: https is unsupported"}]),
    );
    assert_eq!(elsewhere.paths().len(), 0);
}

#[test]
fn a_hostile_server_costs_one_status_line() {
    let endless = |chunk: &'static [u8], pause| {
        Mock::at("127.0.0.1:0", move |_, stream| {
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while stream.write_all(chunk).is_ok() {
                std::thread::sleep(Duration::from_millis(pause));
            }
        })
    };
    let cases = [
        (
            Mock::at("127.0.0.1:0", |_, stream| {
                let _ = std::io::copy(stream, &mut std::io::sink());
            }),
            "no reply",
        ),
        (endless(b" ", 20), "no reply"),
        (endless(&[b' '; 1 << 16], 0), "reply over 4 MiB"),
        (
            Mock::replying(&[(
                "",
                "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n".into(),
            )]),
            "reply over 4 MiB",
        ),
        (
            Mock::replying(&[("", ok("[".repeat(100_000)))]),
            "unexpected reply",
        ),
        (
            Mock::replying(&[("", "SSH-2.0-OpenSSH\r\n".into())]),
            "unexpected reply",
        ),
        (
            Mock::replying(&[("", ok(json!({"data": vec![json!({"id": "x"}); 300]})))]),
            "over 256 models",
        ),
        (one_model("\x1b[2J\u{202e}x"), "ok"),
    ];
    let machine = Machine::new();
    for (pid, (mock, _)) in (100..).zip(&cases) {
        machine.server(pid, "llama-server", mock);
    }
    let json = probe(&machine);
    assert_has(
        &json["servers"],
        cases
            .iter()
            .map(|(_, status)| json!({"status": status}))
            .collect(),
    );
    assert_eq!(json["servers"][7]["models"], json!(["?[2J?x"]));
}

#[test]
fn a_vulkan_runner_is_a_compute_job_and_a_servers_window_is_not() {
    let machine = Machine::new();
    let card = machine.amdgpu("0000:03:00.0", 9000);
    machine.process(100, "ollama serve");
    machine.process(300, "koboldcpp");
    for (pid, parent, command, mib) in [
        (101, 100, "llama-server", 2000),
        (200, 1, "lm-studio", 300),
        (201, 200, "node", 1000),
        (301, 300, "firefox", 200),
        (400, 1, "game", 5000),
    ] {
        let keys = vram(mib, 0) + "; drm-engine-compute:\t5 ns";
        let process = machine.process(pid, command);
        process.child_of(parent).client(&card, pid, &keys);
    }
    let json = machine.run("--json --sample 0.2").json();
    let want = json!([
        // Unlike ROCm's work, Vulkan's is counted by the engines.
        {"pid": 101, "kind": "compute", "graphics_in_vram": 0, "gpu_percent_source": "engines"},
        {"pid": 201, "kind": "compute", "compute_in_vram": 1000 * MIB},
        {"pid": 400, "kind": "graphics"},
        {"pid": 200, "kind": "graphics"},
        {"pid": 301, "kind": "graphics"}
    ]);
    assert_has(&json["processes"], want);
    assert_eq!(json["devices"][0]["compute_used"], 3000 * MIB);
}
