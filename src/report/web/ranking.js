// Groups a panel's lines by owner, and decides which owners get a name and a colour.

import { processKey, processNaming } from "./run.js";
/** @import { Content } from "./contents.js" */
/** @import { Process, Series } from "./run.js" */

/** @typedef {"peak" | "mean" | "total" | "time busy" | "time on"} Criterion */

/**
 * One row of a legend.
 * @typedef {object} Entry
 * @property {string} key
 * @property {string} name
 * @property {string} suffix
 * @property {string} device The label of its GPU, disk or server, if it has one.
 * @property {Process | undefined} process
 * @property {Series[]} lines
 * @property {number} value What it is ranked by.
 * @property {number} peak
 * @property {number} rise How far its peak is above its mean, over its own life.
 * @property {boolean} isSpike It is named for its rise, and not for its value.
 */

/** @typedef {{ value: number, peak: number, mean: number }} Rating */

export const NAMED_ENTRIES = 10;
/** So many of those places can go to spikes. */
const SPIKE_PLACES = 3;
/** A spike must rise by this share of the peak of the last entry that would be named otherwise. */
const LEAST_RISE = 0.1;
const LOAD_UNITS = ["%", "% of a core", "W"];

/** @type {(content: Content) => Criterion} */
export function criterionOf({ unit, isSwitch, isCumulative, lines }) {
  if (isSwitch) {
    return "time on";
  }
  if (isCumulative) {
    return "total";
  }
  // Nearly every load touches its ceiling at some time, so peaks would not tell them apart.
  if (LOAD_UNITS.includes(unit)) {
    return lines.some((line) => line.process) ? "time busy" : "mean";
  }
  return "peak";
}

/**
 * Whether each line is an entry, as when all have one owner. Otherwise dashes tell them apart.
 * @type {(content: Content) => boolean}
 */
export function isListedByLine({ isSwitch, lines }) {
  return isSwitch || lines.every((line) => !line.process && line.label === lines[0].label);
}

/** @type {(content: Content) => Entry[]} */
export function entriesOf(content) {
  const isByLine = isListedByLine(content);
  /** @type {Map<string, Series[]>} */
  const owners = new Map();
  for (const line of content.lines) {
    const name = `${line.label} ${isByLine ? line.variant : ""}`.trim() || content.title;
    const key = line.process ? processKey(line.process) : name;
    const lines = owners.get(key) ?? [];
    lines.push(line);
    owners.set(key, lines);
  }
  const criterion = criterionOf(content);
  return [...owners].map(([key, lines]) => {
    const { process, label } = lines[0];
    const { name, suffix } = process ? processNaming(process) : { name: key, suffix: "" };
    const { value, peak, mean } = rate(lines, criterion);
    const rise = content.isCumulative || content.isSwitch ? 0 : peak - mean;
    const device = process ? "" : label;
    return { key, name, suffix, device, process, lines, value, peak, rise, isSpike: false };
  });
}

/** @type {(lines: Series[], criterion: Criterion) => Rating} */
function rate(lines, criterion) {
  // Beside a plain line, a variant is something else: evicted memory, or the CPU time of children.
  const plain = lines.filter((line) => !line.variant);
  let peak = 0;
  let area = 0;
  let seconds = 0;
  for (const { measures } of plain.length ? plain : lines) {
    peak = Math.max(peak, measures.peak);
    area += measures.area;
    seconds += measures.seconds;
  }
  const mean = seconds ? area / seconds : peak;
  const values = { peak, mean, total: area, "time busy": area / 100, "time on": area };
  return { value: values[criterion], peak, mean };
}

/**
 * Its mean, as a share of its peak.
 * @type {(entry: Entry) => number}
 */
function steadiness({ peak, rise }) {
  return peak > 0 ? 1 - rise / peak : 1;
}

/**
 * Highest value first, except that the highest spikes move up into the last places that are named.
 * @type {(entries: Entry[]) => Entry[]}
 */
export function rankEntries(entries) {
  const ranked = entries.toSorted((a, b) => b.value - a.value);
  if (ranked.length <= NAMED_ENTRIES) {
    return ranked;
  }
  const leastRise = ranked[NAMED_ENTRIES - 1].peak * LEAST_RISE;
  const contenders = ranked.slice(NAMED_ENTRIES - SPIKE_PLACES);
  // Where all are as unsteady, none is a spike.
  const usualSteadiness = Math.max(...contenders.slice(0, SPIKE_PLACES).map(steadiness));
  const spikes = contenders
    .filter((entry) => entry.rise > leastRise && steadiness(entry) < usualSteadiness / 2)
    .sort((a, b) => b.rise - a.rise)
    .slice(0, SPIKE_PLACES);
  const top = ranked.slice(0, NAMED_ENTRIES);
  const steady = ranked.filter((entry) => !spikes.includes(entry));
  const named = [...steady.slice(0, NAMED_ENTRIES - spikes.length), ...spikes];
  return [
    ...named
      .sort((a, b) => b.value - a.value)
      .map((entry) => ({ ...entry, isSpike: !top.includes(entry) })),
    ...steady.slice(NAMED_ENTRIES - spikes.length),
  ];
}
