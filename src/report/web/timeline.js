// Processes as bars, and what the tooltip says of each.

import { choices, pick } from "./choices.js";
import { processColours } from "./colours.js";
import { processKey, processName, processNaming } from "./run.js";
import { stretchRows } from "./strips.js";
import { ink } from "./theme.js";
import { findParents, placeSpans } from "./tree.js";
import { view } from "./view.js";
/** @import { Bar } from "./bars.js" */
/** @import { Hit } from "./canvas.js" */
/** @import { Process, Run } from "./run.js" */
/** @import { Span } from "./tree.js" */

export const OUTLINES = { root: [], child: undefined, orphan: [3, 2] };
const KIND_WORDS = { root: "root", child: "child", orphan: "orphan: its parent was not recorded" };

/** @type {(process: Process, parent: Process | undefined) => keyof typeof KIND_WORDS} */
function kindOf(process, parent) {
  if (process.isRoot) {
    return "root";
  }
  if (parent) {
    return "child";
  }
  // A parent that only idles is not recorded, which makes no orphan of what was there before.
  return process.start < 0 ? "root" : "orphan";
}

/**
 * The run's own processes have the first lanes.
 * @type {(run: Run) => Bar[]}
 */
export function processBars(run) {
  const processes = run.processes.filter((process) => process !== null);
  const own = treeBars(
    run,
    processes.filter((process) => !process.isNeighbour),
    0,
  );
  const lanes = own.reduce((count, bar) => Math.max(count, bar.lane + 1), 0);
  return [
    ...own,
    ...treeBars(
      run,
      processes.filter((process) => process.isNeighbour),
      lanes,
    ),
  ];
}

/** @type {(run: Run, processes: Process[], firstLane: number) => Bar[]} */
function treeBars(run, processes, firstLane) {
  processes.sort((a, b) => a.start - b.start || a.pid - b.pid);
  const parents = findParents(processes);
  /** @type {Span[]} */
  const spans = processes.map((process, position) => {
    const start = Math.max(0, process.start);
    const end = Math.max(start, Math.min(run.duration, process.end ?? Infinity));
    // Only a process that began during the run was seen as soon as it could be.
    const seen = process.start > 0 ? Math.max(start, Math.min(end, process.seen)) : start;
    return { start, seen, end, parent: parents[position] };
  });
  /** @type {Bar[]} */
  const bars = placeSpans(spans).map(({ lane, depth, end }, position) => {
    const process = processes[position];
    const parent = processes[parents[position] ?? -1];
    const key = processKey(process);
    const { name, suffix } = processNaming(process);
    return {
      key,
      start: spans[position].start,
      end,
      lane: firstLane + lane,
      depth,
      name,
      suffix,
      colour: () => processColours.given.get(key) ?? ink.rest,
      outline: process.isNeighbour ? undefined : OUTLINES[kindOf(process, parent)],
      hit: () => processHit(process, parent, spans[position]),
    };
  });
  bars.forEach((bar, position) => {
    bar.parent = bars[parents[position] ?? -1];
  });
  return bars;
}

/** @type {(process: Process, parent: Process | undefined, span: Span) => Hit} */
function processHit(process, parent, { start, end }) {
  const facts = {
    "Other names": process.otherNames.join(", "),
    Parent: parent ? processName(parent) : process.parent,
    Kind: process.isNeighbour ? "not part of this run" : KIND_WORDS[kindOf(process, parent)],
    User: process.user,
    Owner: process.owner,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  const rows = [
    ...known.map(([name, value]) => ({ name, value: String(value) })),
    ...stretchRows(start, end),
  ];
  if (process.start < 0) {
    rows.push({ name: "Began before the recording" });
  }
  if (!process.hasExited) {
    rows.push({ name: "Still running when last seen" });
  }
  const act = () => {
    view.focus(start, end);
    pick([processKey(process)], { showsOnlyPicks: choices.showsOnlyPicks });
  };
  return { title: processName(process), rows, act };
}
