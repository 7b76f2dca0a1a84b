// The recordings that the tests look at: made up ones with known figures, and real ones.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { GPUWHO, HOSTILE, MIB, Recording, SHARED } from "./support.js";

export const LOAD = { metric: "gpu-load", label: "GPU 0", ceiling: 100 };
export const folder = mkdtempSync(`${tmpdir()}/gpuwho-`);
process.on("exit", () => rmSync(folder, { recursive: true }));

export function saved(name, run) {
  writeFileSync(`${folder}/${name}`, run.take());
  return `${folder}/${name}`;
}

let pages = 0;

/** Writes a recording's page, and returns its address. */
export function pageOf(recording, flags = []) {
  const path = `${folder}/page-${++pages}.html`;
  execFileSync(GPUWHO, ["report", recording, "-o", path, ...flags]);
  return `file://${path}`;
}

export function warning(message, fields = {}) {
  return { certainty: "fact", severity: "warning", code: "hot", message, evidence: [], ...fields };
}

/** 1000 s. The load is 20 with a 10 ms spike at 500 s, and unread from 700 to 800 s. */
export function knownRun() {
  const run = new Recording(HOSTILE);
  run.process(0, 100, HOSTILE, { root: true, parent: 1, owner: HOSTILE });
  run.set(0, { metric: "process-rss", pid: 100, ceiling: 65536 * MIB }, 1500 * MIB);
  run.set(0, { metric: "process-cpu", pid: 100 }, 100);
  run.set(0, { metric: "disk", label: "sda", variant: "write" }, MIB);
  run.set(0, LOAD, 20);
  for (let pid = 101; pid <= 114; pid++) {
    run.process(pid, pid, `worker${pid}`, pid === 101 ? { parent: 1 } : {});
    run.set(pid, { metric: "process-rss", pid, ceiling: 65536 * MIB }, pid * MIB);
    run.mark(pid, "event", `mark number ${pid}`);
  }
  for (let pid = 101; pid <= 114; pid++) {
    run.set(pid + 20, { metric: "process-rss", pid, ceiling: 65536 * MIB }, null);
    run.add("exit", pid + 20, { pid, born: 1 });
  }
  run.mark(200, "begin", HOSTILE);
  run.mark(300, "end", HOSTILE);
  [
    [500, 90],
    [500.01, 20],
    [700, null],
    [800, 20],
  ].forEach(([time, value]) => run.set(time, LOAD, value));
  run.add("event", 600, {
    certainty: "likely",
    severity: "warning",
    code: "starved",
    message: HOSTILE,
    evidence: [HOSTILE],
  });
  run.lines.push({
    type: "cost",
    seconds: 1000,
    cpu_seconds: 3,
    probes: [{ name: "host", hz: 10, samples: 9999, bytes: 2048000 }],
  });
  run.add("end", 1000, { status: 0 });
  return saved("known", run);
}

/** 1000 s. 24 workers hold 300 MiB and more, and a small child holds 210 MiB for one second. */
export function spikeAmongWorkers() {
  const run = new Recording();
  const rss = (pid) => ({ metric: "process-rss", pid, ceiling: 23 * 1024 * MIB });
  run.process(0, 100, "launcher", { root: true, parent: 1 });
  run.set(0, LOAD, 20);
  for (let pid = 101; pid <= 124; pid++) {
    run.process(0, pid, pid === 124 ? "a_very_long_name_".repeat(8) : "worker");
    run.set(0, rss(pid), (200 + pid) * MIB);
    run.set(0, { metric: "process-cpu", pid }, 200 - pid);
  }
  run.process(490, 200, "child");
  run.set(490, rss(200), 10 * MIB);
  run.set(500, rss(200), 210 * MIB);
  run.set(501, rss(200), null);
  run.add("exit", 501, { pid: 200, born: 1 });
  run.add("end", 1000, { status: 0 });
  return saved("spike", run);
}

/** 100 s. Each of eight GPUs is throttled for two reasons, from 10 s times its number on. */
export function throttledNode() {
  const run = new Recording();
  const each = (set) => [...Array(8).keys()].forEach(set);
  const of = (gpu) => ({ label: `GPU ${gpu}`, gpu: `0000:0${gpu}:00.0` });
  each((gpu) => run.set(0, { ...LOAD, ...of(gpu) }, 90 + gpu));
  each((gpu) => {
    for (const variant of ["power", "thermal"]) {
      run.set(gpu * 10, { metric: "gpu-throttle", ...of(gpu), variant }, 1);
    }
  });
  run.add("event", 70, warning("The last card slows.", { code: "throttled", gpu: of(7).gpu }));
  run.add("end", 100, { status: 0 });
  return saved("throttled", run);
}

/** A real `make -j2`. Each of its six recipes runs two commands in turn, and then the compiler. */
export function realBuild() {
  const tree = mkdtempSync(`${folder}/build-`);
  writeFileSync(`${tree}/a.c`, '#include <stdio.h>\nint main(void) { return puts(""); }\n');
  const recipe = "sleep 0.35; sleep 0.35; cc -O2 -c a.c -o $@; true";
  writeFileSync(`${tree}/Makefile`, `all: 1.o 2.o 3.o 4.o 5.o 6.o\n%.o:\n\t${recipe}\n`);
  const words = ["record", "--no-probe", "-o", "run", "--", "make", "--no-builtin-rules", "-j2"];
  execFileSync(GPUWHO, words, { cwd: tree, stdio: "pipe", env: { PATH: process.env.PATH } });
  return `${tree}/run`;
}

/** The real recorder on a fake node of eight cards. Alice trains on five; Bob idles on GPU 3. */
export async function eightGpus() {
  const scenes = mkdtempSync(`${folder}/scenes-`);
  execFileSync("python3", ["-B", `${SHARED}/tools/scenes.py`, scenes]);
  const path = `${scenes}/run`;
  const recorder = spawn(GPUWHO, [
    "record",
    "--no-probe",
    "--root",
    `${scenes}/mi300x`,
    "-o",
    path,
  ]);
  const ended = once(recorder, "exit");
  const recordedSeconds = () => {
    const { status, stdout } = spawnSync(GPUWHO, ["report", path, "--json"]);
    return status === 0 ? JSON.parse(stdout).duration_seconds : 0;
  };
  while (recorder.exitCode === null && recordedSeconds() < 1.5) {
    await sleep(200);
  }
  recorder.kill();
  await ended;
  return path;
}

/** Starts `gpuwho serve` on loopback for the length of a test. `signal` reaches its worker too. */
export async function serve(context, path, port = 0) {
  const root = `${folder}/empty`;
  mkdirSync(root, { recursive: true });
  const words = ["serve", path, "--port", String(port), "--no-probe", "--root", root];
  const server = spawn(GPUWHO, words, { detached: true });
  const ended = once(server, "close");
  const signal = (name) => process.kill(-server.pid, name);
  const stop = async () => {
    if (server.exitCode === null && server.signalCode === null) {
      signal("SIGKILL");
    }
    await ended;
  };
  context.after(stop);
  const [address] = String(await once(server.stderr, "data")).match(/http:\/\/[^/]+\//);
  return { address, signal, stop };
}
