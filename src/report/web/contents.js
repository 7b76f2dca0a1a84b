// Which panels a run has, and the lines of each.

import { cumulative, measure, resample } from "./series.js";
import { VERDICT_METRIC } from "./verdicts.js";
/** @import { Metric, Options, Run, Series } from "./run.js" */

/** @typedef {Metric & { lines: Series[], remark: string, isCumulative: boolean }} Content */

const SMOOTHABLE_UNITS = ["%", "% of a core", "B/s", "W", "tokens/s", ""];

/**
 * The panels that have something to show, in order; a byte rate is followed by its running total.
 * @type {(run: Run, options: Options) => Content[]}
 */
export function panelContents(run, options) {
  const named = [...new Set(options.panels)];
  const metrics = named.length
    ? named.flatMap((key) => run.panels.filter((metric) => metric.key === key))
    : run.panels.filter((metric) => metric.key !== VERDICT_METRIC);
  return metrics.flatMap((metric) => {
    const nothing = metric.isSwitch ? 0 : -Infinity;
    const lines = run.series.filter(
      (line) => run.panels[line.panel] === metric && line.measures.peak > nothing,
    );
    if (lines.length === 0) {
      return [];
    }
    const content = smoothedContent(metric, lines, options);
    return metric.unit === "B/s" ? [content, cumulativeContent(metric, lines)] : [content];
  });
}

/** @type {(metric: Metric, raw: Series[], options: Options) => Content} */
function smoothedContent(metric, raw, { smoothSeconds, displayHz }) {
  const window = SMOOTHABLE_UNITS.includes(metric.unit) ? smoothSeconds : 0;
  const stride = displayHz && !metric.isSwitch ? 1 / displayHz : 0;
  const remark =
    (window ? ` · means of ${window} s` : "") + (stride ? ` · ${displayHz} a second` : "");
  /** @type {(line: Series) => Series} */
  const smoothed = (line) => {
    const points = resample(line.points, window, stride);
    // Totals stay those of the raw values.
    const { area, seconds } = line.measures;
    return { ...line, points, measures: { ...measure(points), area, seconds } };
  };
  return { ...metric, lines: remark ? raw.map(smoothed) : raw, remark, isCumulative: false };
}

/** @type {(metric: Metric, raw: Series[]) => Content} */
function cumulativeContent(metric, raw) {
  const lines = raw.map((line) => {
    const total = line.measures.area;
    const measures = { ...line.measures, lowest: 0, peak: total, last: total };
    return { ...line, ceiling: null, points: cumulative(line.points), measures };
  });
  return {
    key: `${metric.key}-total`,
    title: `${metric.title}, cumulative`,
    unit: "B",
    isSwitch: false,
    lines,
    remark: "",
    isCumulative: true,
  };
}
