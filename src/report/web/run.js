// The recording as `page_data.rs` hands it over.

import { decode, measure } from "./series.js";
/** @import { Measures, Points } from "./series.js" */

/**
 * @typedef {object} Options
 * @property {boolean} isLive
 * @property {boolean | null} isDark Null leaves it to the reader's system.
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
 */

/**
 * @typedef {object} Mark
 * @property {string} name
 * @property {boolean} isRegion
 * @property {boolean} lacksEnd Nobody ended it. `end` is then that of its run, if it has one.
 * @property {number} start
 * @property {number | null} end
 */

/**
 * @typedef {object} RunEvent
 * @property {number} at
 * @property {number} [unixSecond] Only a folder's events have it.
 * @property {"fact" | "likely"} certainty
 * @property {"info" | "warning" | "critical"} severity
 * @property {string} code
 * @property {string | null} gpu Its address.
 * @property {string | null} gpuLabel
 * @property {number | null} pid
 * @property {string} [cause]
 * @property {string} message
 * @property {string[]} evidence
 * @property {string | null} next_step
 */

/**
 * @typedef {object} Process
 * @property {number} pid
 * @property {number} born
 * @property {number | null} parent
 * @property {boolean} isRoot
 * @property {boolean} isNeighbour The run is about other processes than this one.
 * @property {string[]} gpus The labels of those that it has held.
 * @property {string} name The one that it had longest.
 * @property {string[]} otherNames
 * @property {string | null} user
 * @property {string | null} owner
 * @property {number} start
 * @property {number} seen The first sample that had it.
 * @property {number | null} end The first sample that lacked it.
 * @property {boolean} hasExited
 * @property {number} folded If not 0, this is the sum of so many brief processes.
 */

/**
 * @typedef {object} Table
 * @property {string} key
 * @property {string} title
 * @property {{ title: string, isText: boolean }[]} headings
 * @property {string[][]} rows
 * @property {string[]} remarks
 */

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string} subtitle
 * @property {number} localStart
 * @property {number} unixStart
 * @property {boolean} isOfFolder Its start moves on as old files are deleted.
 * @property {number} duration
 * @property {boolean} hasEnded
 * @property {string[]} notes
 * @property {string[][]} figures
 * @property {Table[]} [tables] A live answer has them only on request.
 * @property {number} costSeconds
 * @property {number | null} cpuSeconds
 * @property {{ name: string, hz: number, samples: number, bytes: number }[]} probes
 * @property {Metric[]} panels
 * @property {Mark[]} marks
 * @property {RunEvent[]} events
 * @property {(Process | null)[]} processes
 * @property {(PackedSeries | null)[]} series
 * @property {Record<"marks" | "events" | "processes" | "series", Patch>} [patch] With this,
 *   those lists hold only the items that have changed.
 */

/**
 * How long a list is now, and where each of the items that were sent belongs in it.
 * @typedef {{ length: number, positions: number[] }} Patch
 */

/**
 * @typedef {[panel: number, process: number | null, label: string, variant: string,
 *   ceiling: number | null, kept: number, count: number, step: number, text: string]} PackedSeries
 */

/**
 * @typedef {object} Series
 * @property {number} panel
 * @property {number | null} owner The position of its process.
 * @property {Process | undefined} process
 * @property {string} label
 * @property {string} variant
 * @property {number | null} ceiling
 * @property {Points} points
 * @property {Measures} measures
 */

/**
 * `places` has the series by their positions in the data, some of which are free.
 * @typedef {Omit<Data, "series"> & { series: Series[], places: (Series | null)[] }} Run
 */

/**
 * @template T
 * @param {T[]} sent
 * @param {Patch | undefined} patch
 * @param {T[]} earlier
 * @returns {T[]}
 */
function patched(sent, patch, earlier = []) {
  if (!patch) {
    return sent;
  }
  if (sent.length === 0 && patch.length === earlier.length) {
    return earlier;
  }
  const list = earlier.slice(0, patch.length);
  patch.positions.forEach((position, index) => {
    list[position] = sent[index];
  });
  return list;
}

/** @type {(packed: PackedSeries, duration: number, earlier?: Series | null) => Series} */
function unpack(
  [panel, owner, label, variant, ceiling, kept, count, step, text],
  duration,
  earlier,
) {
  const points = decode({ text, count, step }, duration, earlier?.points, kept);
  return {
    panel,
    owner,
    process: undefined,
    label,
    variant,
    ceiling,
    points,
    measures: measure(points),
  };
}

/**
 * A series that has not changed goes on with its last value.
 * @type {(series: Series, duration: number) => Series}
 */
function prolonged(series, duration) {
  const { times, values } = series.points;
  if (times.at(-1) === duration || Number.isNaN(values.at(-2))) {
    return series;
  }
  const points = { times: times.with(-1, Math.max(duration, times.at(-2) ?? 0)), values };
  return { ...series, points, measures: measure(points) };
}

/**
 * A live answer may hold only what has changed since `earlier`.
 * @type {(data: Data, earlier?: Run) => Run}
 */
export function openRun(data, earlier) {
  const { patch, duration } = data;
  const processes = patched(data.processes, patch?.processes, earlier?.processes);
  const sent = data.series.map((packed, index) => {
    const before = patch && earlier?.places[patch.series.positions[index]];
    return packed && unpack(packed, duration, before);
  });
  const places = patched(sent, patch?.series, earlier?.places).map((series) => {
    const process = series?.owner == null ? undefined : (processes[series.owner] ?? undefined);
    return series && { ...prolonged(series, duration), process };
  });
  return {
    ...data,
    tables: data.tables ?? earlier?.tables,
    marks: patched(data.marks, patch?.marks, earlier?.marks),
    events: patched(data.events, patch?.events, earlier?.events),
    processes,
    places,
    series: places.filter((series) => series !== null),
  };
}

/**
 * A PID alone can name several processes in one run.
 * @type {(process: Process) => string}
 */
export function processKey(process) {
  return process.folded
    ? `${process.name} of ${process.user} in ${process.owner}${process.isNeighbour ? ", other" : ""}`
    : `${process.pid}-${process.born}`;
}

/**
 * Where room is short, `name` is cut. `suffix` never is, since it tells namesakes apart.
 * @typedef {{ name: string, suffix: string }} Naming
 */

/** @type {(process: Process) => Naming} */
export function processNaming({ name, pid, folded, isNeighbour }) {
  return { name, suffix: ` (${folded ? `${folded} folded` : pid}${isNeighbour ? ", other" : ""})` };
}

/** @type {(process: Process) => string} */
export function processName(process) {
  const { name, suffix } = processNaming(process);
  return name + suffix;
}

/** @type {(run: Run, key: string) => Process | undefined} */
export function findProcess(run, key) {
  return run.processes.find((process) => process && processKey(process) === key) ?? undefined;
}

/**
 * Whether the key is a process's, or a GPU's in a recording that says who held which.
 * @type {(run: Run, key: string) => boolean}
 */
export function standsForProcesses(run, key) {
  const isGpu = run.series.some(
    ({ label, panel }) => label === key && run.panels[panel].key.startsWith("gpu-"),
  );
  return isGpu ? run.processes.some((process) => process?.gpus.length) : !!findProcess(run, key);
}

/**
 * The time that the charts span. A mark that was added long after the end must not squeeze the run
 * into a corner.
 * @type {(run: Run) => number}
 */
export function extentOf({ duration, marks, events }) {
  const times = [...marks.map((mark) => mark.end ?? mark.start), ...events.map(({ at }) => at)];
  const near = times.filter((time) => time <= duration * 2 + 1);
  return near.reduce((latest, time) => Math.max(latest, time), duration);
}
