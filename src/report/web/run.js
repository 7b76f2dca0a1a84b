// The recording as `page.rs` hands it over, and who gets which colour.

import { decode, measure } from "./series.js";
/** @import { Measures, Points } from "./series.js" */

/**
 * @typedef {object} Options
 * @property {boolean} isLive
 * @property {boolean} isDark
 * @property {number} smoothSeconds
 * @property {number} displayHz
 * @property {boolean} fitAxis
 * @property {boolean} exitLines
 * @property {number} unitScaleFactor
 * @property {string[]} panels
 */

/**
 * Times are seconds from the run's start.
 * @typedef {{ key: string, title: string, unit: string, isSwitch: boolean }} Metric
 * @typedef {{ name: string, isRegion: boolean, start: number, end: number | null }} Mark
 */

/**
 * @typedef {object} RunEvent
 * @property {number} at
 * @property {"fact" | "likely"} certainty
 * @property {"info" | "warning" | "critical"} severity
 * @property {string} code
 * @property {string} message
 * @property {string[]} evidence
 * @property {string | null} next_step
 */

/**
 * @typedef {object} Process
 * @property {number} pid
 * @property {number | null} parent
 * @property {boolean} isRoot
 * @property {string[]} names
 * @property {string | null} user
 * @property {string | null} owner
 * @property {number} start
 * @property {number | null} end
 * @property {boolean} hasExited
 */

/**
 * @typedef {object} Data
 * @property {string} generation Changes when earlier points do.
 * @property {string} title
 * @property {string} subtitle
 * @property {number} localStart
 * @property {number} duration
 * @property {boolean} hasEnded
 * @property {string[]} notes
 * @property {string[][]} figures
 * @property {number} costSeconds
 * @property {number | null} cpuSeconds
 * @property {{ name: string, hz: number, samples: number, bytes: number }[]} probes
 * @property {Metric[]} panels
 * @property {Mark[]} marks
 * @property {RunEvent[]} events
 * @property {(Process | null)[]} processes
 * @property {PackedSeries[]} series
 */

/**
 * @typedef {[panel: number, process: number | null, label: string, variant: string, ceiling: number | null,
 *   skipped: number, count: number, step: number, text: string]} PackedSeries
 */

/**
 * @typedef {object} Series
 * @property {number} panel
 * @property {Process | undefined} process
 * @property {string} label
 * @property {string} variant
 * @property {number | null} ceiling
 * @property {Points} points
 * @property {Measures} measures
 */

/** @typedef {Omit<Data, "series"> & { series: Series[] }} Run */

/**
 * A live answer may hold only the latest points; nothing is returned if they do not join `earlier`.
 * @type {(data: Data, earlier?: Run) => Run | undefined}
 */
export function openRun(data, earlier) {
  const before = earlier?.generation === data.generation ? earlier.series : [];
  if (data.series.some((packed, index) => packed[5] >= (before[index]?.points.times.length ?? 1))) {
    return undefined;
  }
  const series = data.series.map(
    ([panel, owner, label, variant, ceiling, skipped, count, step, text], index) => {
      const points = decode({ text, count, step }, data.duration, before[index]?.points, skipped);
      const process = owner === null ? undefined : (data.processes[owner] ?? undefined);
      return { panel, process, label, variant, ceiling, points, measures: measure(points) };
    },
  );
  return { ...data, series };
}

/**
 * A PID alone can name several processes in one run.
 * @type {(process: Process) => string}
 */
export function processKey(process) {
  return `${process.pid}@${process.start}`;
}

/** @type {(process: Process) => string} */
export function processName(process) {
  return `${process.names.at(-1) ?? "?"} (${process.pid})`;
}

/** Legible on both themes. Red is left to ceilings and faults. */
const PALETTE = [
  "#2f7fe0",
  "#ee8722",
  "#23a26d",
  "#a363e0",
  "#e0559b",
  "#17aec4",
  "#b3a014",
  "#a9714b",
  "#6467f2",
  "#74b62e",
];
const GOLDEN_ANGLE = 137.508;

/** @type {(rank: number) => string} */
export function nthColour(rank) {
  return (
    PALETTE[rank] ??
    `oklch(${0.56 + (rank % 3) * 0.07} ${0.1 + (rank % 2) * 0.06} ${(rank * GOLDEN_ANGLE) % 360})`
  );
}

/**
 * Only processes that some legend names have one, and they keep it while the recording grows.
 * @type {Map<string, string>}
 */
export const processColours = new Map();

/**
 * The busiest on the CPU choose first.
 * @type {(run: Run, named: Process[]) => void}
 */
export function giveColours(run, named) {
  const cpu = run.series.filter(
    (series) => run.panels[series.panel].key === "process-cpu" && !series.variant,
  );
  const work = new Map(cpu.map((series) => [series.process, series.measures.area]));
  for (const key of named.toSorted((a, b) => (work.get(b) ?? 0) - (work.get(a) ?? 0)).map(processKey)) {
    processColours.set(key, processColours.get(key) ?? nthColour(processColours.size));
  }
}
