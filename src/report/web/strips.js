// The time axis, and the strips of events and regions under it.

import { AIM_PIXELS, LABEL_ROW, drawLabels, labelRowsOf, placeNames } from "./bars.js";
import { GUTTER, MARGIN, beginChart, chartCanvas, rule, textWidth, write } from "./canvas.js";
import { choices } from "./choices.js";
import { DAY_SECONDS, shorten, showSeconds } from "./format.js";
import { ink } from "./theme.js";
import { placeSpans } from "./tree.js";
import { view } from "./view.js";
/** @import { Bar } from "./bars.js" */
/** @import { Hit, Pen } from "./canvas.js" */
/** @import { Label } from "./labels.js" */
/** @import { Run, RunEvent } from "./run.js" */
/** @import { TipRow } from "./tip.js" */

const AXIS_HEIGHT = 22;
const FLAG_HEIGHT = 12;
const FLAG_WEIGHTS = { info: 0, accent: 1, warning: 2, critical: 3 };
const MOST_FLAGS_IN_TIP = 5;
/** The list of events has all of the evidence. */
const MOST_FLAG_ROWS = 8;
const REGION_COLOUR = "#7d8cc4";
const UNENDED_DASH = [2, 3];

export class Axis {
  canvas = chartCanvas("Time");

  draw() {
    const pen = beginChart(this.canvas, AXIS_HEIGHT);
    const { step, times } = view.ticks();
    rule(pen, ink.dim, [0, AXIS_HEIGHT - 2, view.pixels - 1, AXIS_HEIGHT - 2]);
    const date = choices.showsClock ? view.clock(view.start, 1).date : "";
    write(pen, date, [-GUTTER, 8], ink.text);
    let writtenTo = textWidth(date) - GUTTER;
    for (const time of times) {
      const x = view.x(time);
      rule(pen, ink.dim, [x, AXIS_HEIGHT - 6, x, AXIS_HEIGHT - 2]);
      const text = tickLabel(time, step);
      const width = textWidth(text);
      const left = Math.min(x - width / 2, view.pixels + MARGIN - width);
      if (left > writtenTo + 4) {
        write(pen, text, [left, 8], ink.dim);
        writtenTo = left + width;
      }
    }
  }

  /** @type {(x: number) => Hit} */
  hit(x) {
    return { title: view.moment(view.time(x)), rows: [] };
  }
}

/**
 * On the clock, midnight is told by the date that begins there.
 * @type {(time: number, step: number) => string}
 */
function tickLabel(time, step) {
  if (!choices.showsClock) {
    return showSeconds(time, step);
  }
  const isMidnight = (view.localStart + time + step / 2) % DAY_SECONDS < step;
  const clock = view.clock(time, step);
  return isMidnight ? clock.date : clock.time;
}

/**
 * @typedef {object} Flag
 * @property {number} at
 * @property {string} name
 * @property {keyof typeof FLAG_WEIGHTS} kind
 * @property {RunEvent} [event] A mark has none.
 */

/** A triangle for each event and mark, hollow for an inference. */
export class EventStrip {
  canvas = chartCanvas("Events");
  /**
   * The gravest come first.
   * @type {Flag[]}
   */
  flags = [];
  /** Never shrinks, so that the panels below hold still during a pan. */
  labelRows = 1;

  /** @param {(event: RunEvent) => void} showEvidence */
  constructor(showEvidence) {
    this.showEvidence = showEvidence;
  }

  /** @type {(run: Run) => void} */
  take(run) {
    const moments = run.marks.filter((mark) => !mark.isRegion);
    /** @type {Flag[]} */
    const marks = moments.map(({ start, name }) => ({ at: start, name, kind: "accent" }));
    /** @type {Flag[]} */
    const events = run.events.map((event) => ({
      at: event.at,
      name: event.code,
      kind: event.severity,
      event,
    }));
    this.flags = [...marks, ...events].sort((a, b) => FLAG_WEIGHTS[b.kind] - FLAG_WEIGHTS[a.kind]);
  }

  draw() {
    /** @type {Map<number, Flag>} */
    const gravest = new Map();
    for (const flag of this.flags) {
      const slot = Math.round(view.x(flag.at) / 2);
      if (flag.at >= view.start && flag.at <= view.end && !gravest.has(slot)) {
        gravest.set(slot, flag);
      }
    }
    const flags = [...gravest.values()].reverse();
    const labels = placeNames((characters) => flags.map((flag) => flagLabel(flag, characters)));
    this.labelRows = Math.max(this.labelRows, labelRowsOf(labels));
    const pen = beginChart(this.canvas, FLAG_HEIGHT + 4 + this.labelRows * LABEL_ROW);
    flags.forEach((flag) => drawFlag(pen, flag));
    drawLabels(pen, labels, FLAG_HEIGHT + 2);
  }

  /** @type {(x: number) => Hit | undefined} */
  hit(x) {
    /** @type {(flag: Flag) => number} */
    const distance = (flag) => Math.abs(view.x(flag.at) - x);
    const near = this.flags.filter((flag) => distance(flag) <= AIM_PIXELS + 2);
    if (near.length === 0) {
      return undefined;
    }
    // Of those that are drawn in the same place, the gravest lies on top and stays first.
    near.sort((a, b) => Math.round(distance(a) / 2) - Math.round(distance(b) / 2));
    const { at, event } = near[0];
    const shown = near.slice(0, MOST_FLAGS_IN_TIP);
    const rowsEach = Math.floor(MOST_FLAG_ROWS / shown.length);
    const rows = shown.flatMap((flag) => flagRows(flag).slice(0, rowsEach));
    if (near.length > MOST_FLAGS_IN_TIP) {
      rows.push({ name: `and ${near.length - MOST_FLAGS_IN_TIP} more` });
    }
    const act = () => (event ? this.showEvidence(event) : view.focus(at));
    return { title: view.moment(at), rows, act };
  }
}

/** @type {(flag: Flag, characters: number) => Label} */
function flagLabel({ at, name, kind }, characters) {
  const text = shorten(name, characters);
  const weight = FLAG_WEIGHTS[kind];
  return { text, width: textWidth(text), anchor: view.x(at), weight, y: FLAG_HEIGHT - 1 };
}

/** @type {(pen: Pen, flag: Flag) => void} */
function drawFlag(pen, { at, kind, event }) {
  const triangle = new Path2D(`M${view.x(at) - 4.5} 2.5h9l-4.5 8z`);
  pen.fillStyle = event?.certainty === "likely" ? ink.paper : ink[kind];
  pen.strokeStyle = ink[kind];
  pen.fill(triangle);
  pen.stroke(triangle);
}

/** @type {(flag: Flag) => TipRow[]} */
function flagRows({ name, kind, event }) {
  const lines = event ? [`${event.certainty}: ${event.message}`, ...event.evidence] : [name];
  return lines.map((name, line) => ({ name, colour: line ? "transparent" : ink[kind] }));
}

/** @type {(start: number, end: number) => TipRow[]} */
export function stretchRows(start, end) {
  const times = Object.entries({ Start: start, End: end, Length: end - start });
  return times.map(([name, seconds]) => ({ name, value: showSeconds(seconds, 0.001) }));
}

/** @type {(run: Run) => Bar[]} */
export function regionBars(run) {
  const regions = run.marks.filter((mark) => mark.isRegion);
  const spans = regions.map((mark) => {
    const start = Math.max(0, mark.start);
    return { start, seen: start, end: Math.max(start, mark.end ?? run.duration) };
  });
  return placeSpans(spans).map(({ lane }, position) => {
    const { start, end } = spans[position];
    const { name, lacksEnd } = regions[position];
    const suffix = lacksEnd ? " (no end)" : "";
    const hit = () => ({
      title: name + suffix,
      rows: stretchRows(start, end).slice(0, lacksEnd ? 1 : undefined),
      act: () => view.focus(start, end),
    });
    const key = `region ${position}`;
    const outline = lacksEnd ? UNENDED_DASH : undefined;
    return {
      key,
      start,
      end,
      lane,
      depth: 0,
      name,
      suffix,
      colour: () => REGION_COLOUR,
      outline,
      hit,
    };
  });
}
