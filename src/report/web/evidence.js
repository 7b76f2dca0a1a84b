// Where the figures behind an event can be seen.

import { processKey } from "./run.js";
/** @import { Process, Run, RunEvent } from "./run.js" */

/**
 * The panels for each code or cause of an event, best first.
 * @type {{ codes: string[], panels: string[] }[]}
 */
const EVIDENCE = [
  {
    codes: [
      "attach",
      "exit",
      "memory-filling",
      "low-memory",
      "out-of-memory",
      "evicted",
      "eviction-growing",
      "overcommit",
      "vram-unattributed",
      "held-outside",
      "model-on-cpu",
      "model-memory-mismatch",
    ],
    panels: ["process-gpu-memory", "gpu-memory"],
  },
  { codes: ["cpu-spill", "command-ended"], panels: ["process-cpu", "host-cpu"] },
  { codes: ["cpu-limit"], panels: ["process-cpu-wait", "process-cpu"] },
  { codes: ["storage"], panels: ["process-storage", "process-cpu"] },
  {
    codes: ["stuck", "waiting", "straggler", "loader-cpu", "main-thread"],
    panels: ["process-cpu"],
  },
  { codes: ["killed"], panels: ["process-rss"] },
  { codes: ["hot"], panels: ["gpu-temperature"] },
  { codes: ["throttled", "throttle-ended"], panels: ["gpu-throttle", "gpu-clock"] },
];
/** Stalls and faults of any other kind show in the load. */
const OTHER_EVIDENCE = ["gpu-load", "process-gpu", "process-cpu"];

/**
 * Names an event in the address. Its position would not do, since a live list can change.
 * @type {(event: RunEvent) => string}
 */
export function eventKey({ at, unixSecond, code, gpu, pid }) {
  return [unixSecond ?? at, code, gpu, pid].filter((part) => part !== null).join();
}

/**
 * The newest process that had the event's PID by then.
 * @type {(run: Run, event: RunEvent) => Process | undefined}
 */
function processOf(run, { pid, at }) {
  const holders = run.processes
    .filter((process) => process !== null)
    .filter((process) => process.pid === pid && !process.folded)
    .sort((a, b) => a.start - b.start);
  return holders.findLast((process) => process.start <= at) ?? holders[0];
}

/**
 * The keys of the process and the GPU that an event is about.
 * @type {(run: Run, event: RunEvent) => string[]}
 */
export function subjectsOf(run, event) {
  const process = processOf(run, event);
  const subjects = [process && processKey(process), event.gpuLabel ?? undefined];
  return subjects.filter((subject) => subject !== undefined);
}

/**
 * Whether its evidence holds stacks, which no panel can draw.
 * @type {(event: RunEvent) => boolean}
 */
export function hasStacks({ code }) {
  return ["stuck", "waiting", "straggler", "starved"].includes(code);
}

/**
 * The keys of the panels that could show an event's evidence, best first.
 * @type {(event: RunEvent) => string[]}
 */
export function evidencePanels({ code, cause }) {
  const kind = EVIDENCE.find(({ codes }) => codes.includes(cause ?? code));
  return [...(kind?.panels ?? []), ...OTHER_EVIDENCE];
}
