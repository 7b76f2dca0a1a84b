// Starts Chromium and gpuwho, and writes recordings with known figures.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const GPUWHO =
  process.env.GPUWHO ?? fileURLToPath(new URL("../../target/gpuwho", import.meta.url));
export const SAMPLE = fileURLToPath(new URL("../../fixtures/recording-1.gpuwho", import.meta.url));
export const SHARED =
  process.env.GPUWHO_SHARED ?? fileURLToPath(new URL("../../../shared", import.meta.url));
export const MIB = 2 ** 20;
export const HOSTILE = "</script><img src=x>";
export const ORIGIN = 1798167600;

export function findProgram(name) {
  return execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
}

/** Runs a check 200 times. It gets a function that gives a whole number below its argument. */
export function seeded(check) {
  for (let seed = 1; seed <= 200; seed++) {
    let state = seed * 7919;
    check((below) => (state = (state * 48271) % 2147483647) % below);
  }
}

export function launch() {
  const executablePath = process.env.CHROMIUM ?? findProgram("chromium");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Times are in seconds. */
export class Recording {
  lines = [];
  ids = new Map();

  constructor(command = "train", header = {}) {
    this.lines.push({
      type: "header",
      format: "gpuwho-recording",
      version: 1,
      reason: "start",
      origin: ORIGIN,
      t: 0,
      hostname: "box",
      command,
      ...header,
    });
  }

  add(type, seconds, fields) {
    this.lines.push({ type, t: Math.round(seconds * 1e4), ...fields });
  }

  process(seconds, pid, name, fields = {}) {
    this.add("process", seconds, {
      pid,
      born: 1,
      start: Math.round(seconds * 1e4),
      parent: 100,
      name,
      ...fields,
    });
  }

  mark(seconds, kind, name) {
    this.lines.push({ type: "mark", time: ORIGIN + seconds, kind, name });
  }

  /** The value holds from that time on. */
  set(seconds, series, value) {
    const key = JSON.stringify(series);
    if (!this.ids.has(key)) {
      this.lines.push({ type: "series", id: this.ids.size, born: series.pid && 1, ...series });
      this.ids.set(key, this.ids.size);
    }
    this.lines.push([Math.round(seconds * 1e4), 0, this.ids.get(key), value]);
  }

  /** A sample whose time jumps ahead is believed only once another follows it, like this one. */
  confirm(seconds) {
    this.lines.push([Math.round(seconds * 1e4) + 1, 0]);
  }

  /** The lines since the last call. */
  take() {
    return this.lines
      .splice(0)
      .map((line) => `${JSON.stringify(line)}\n`)
      .join("");
  }
}
