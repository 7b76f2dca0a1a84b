// The strip of verdicts: a lane for the recorded job and for each GPU, or one for several alike.

import { stretchRows } from "./strips.js";
import { ink } from "./theme.js";
import { view } from "./view.js";

/** @import { Bar } from "./bars.js" */
/** @import { Run, RunEvent, Series } from "./run.js" */

/**
 * `state` is the verdict with its cause, such as `slow: storage`.
 * @typedef {{ state: string, start: number, end: number }} Stretch
 * @typedef {{ labels: string[], stretches: Stretch[] }} VerdictLane
 */

export const VERDICT_METRIC = "progress";
const OWN_JOB = "recorded job";
const WORKING_COLOUR = "#3fa45b";
/** An event is dated by the samples that led to its verdict, which reach back this far at most. */
const LONGEST_WINDOW_SECONDS = 90;

/** @type {(line: Series) => Stretch[]} */
function stretchesOf({ variant, points: { times, values } }) {
  /** @type {Stretch[]} */
  const stretches = [];
  for (let point = 0; point + 1 < times.length; point++) {
    const last = stretches.at(-1);
    if (values[point] > 0 && last?.end === times[point]) {
      last.end = times[point + 1];
    } else if (values[point] > 0) {
      stretches.push({ state: variant, start: times[point], end: times[point + 1] });
    }
  }
  return stretches;
}

/** @type {(run: Run) => VerdictLane[]} */
function verdictLanes(run) {
  const lines = run.series.filter((line) => run.panels[line.panel].key === VERDICT_METRIC);
  const labels = [...new Set(lines.map((line) => line.label))];
  labels.sort(
    (a, b) =>
      Number(b === OWN_JOB) - Number(a === OWN_JOB) || a.localeCompare(b, "en", { numeric: true }),
  );
  /** @type {Map<string, VerdictLane>} */
  const lanes = new Map();
  for (const label of labels) {
    const stretches = lines.filter((line) => line.label === label).flatMap(stretchesOf);
    stretches.sort((a, b) => a.start - b.start);
    const course = JSON.stringify(stretches);
    lanes.set(course, { labels: [...(lanes.get(course)?.labels ?? []), label], stretches });
  }
  return [...lanes.values()].filter((lane) => lane.stretches.length > 0);
}

/** @type {(state: string) => string} */
function verdictColour(state) {
  if (state === "stuck") {
    return ink.critical;
  }
  if (state === "working") {
    return WORKING_COLOUR;
  }
  return state === "idle" || state === "unknown" ? ink.rest : ink.warning;
}

/**
 * The event that has the stacks of a stretch. It names only the culprit's GPU, which may be in
 * another lane; the GPUs of one job change their verdict at the same moment.
 * @type {(run: Run, lanes: VerdictLane[], stretch: Stretch) => RunEvent | undefined}
 */
function eventOfStretch(run, lanes, { state, start, end }) {
  const [verdict, cause = null] = state.split(": ");
  const together = lanes.filter((lane) =>
    lane.stretches.some((other) => other.state === state && other.start === start),
  );
  const labels = together.flatMap((lane) => lane.labels);
  return run.events.findLast(
    (event) =>
      (cause ? event.cause === cause : event.code === verdict) &&
      event.at >= start - LONGEST_WINDOW_SECONDS &&
      event.at < end &&
      labels.includes(event.gpuLabel ?? OWN_JOB),
  );
}

/** @type {(run: Run, showEvidence: (event: RunEvent) => void) => Bar[]} */
export function verdictBars(run, showEvidence) {
  const lanes = verdictLanes(run);
  return lanes.flatMap(({ labels, stretches }, lane) => {
    const subject = labels
      .map((label, position) =>
        labels[position - 1]?.startsWith("GPU ") ? label.replace("GPU ", "") : label,
      )
      .join(", ");
    return stretches.map((stretch) => {
      const { state, start, end } = stretch;
      const hit = () => {
        const event = eventOfStretch(run, lanes, stretch);
        return {
          title: `${state} · ${subject}`,
          rows: [...stretchRows(start, end), ...(event ? [{ name: event.message }] : [])],
          act: () => (event ? showEvidence(event) : view.focus(start, end)),
        };
      };
      const colour = () => verdictColour(state);
      return {
        key: `verdict ${lane} ${start}`,
        start,
        end,
        lane,
        depth: 0,
        name: state,
        suffix: ` · ${subject}`,
        colour,
        hit,
        needsNoLabel: true,
      };
    });
  });
}
