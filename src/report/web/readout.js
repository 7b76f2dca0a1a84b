// What the tooltip says of a panel.

import { showAmount } from "./format.js";
import { lowestWithin, peakWithin, valueAt } from "./series.js";
import { view } from "./view.js";
/** @import { Entry } from "./ranking.js" */
/** @import { Legend } from "./legend.js" */
/** @import { Series } from "./run.js" */
/** @import { Tip, TipRow } from "./tip.js" */

/** @typedef {{ entry: Entry, line: Series, value: number, peak: number, lowest: number }} Reading */

/** With so many, the tooltip is about as high as a panel. */
const TIP_ROWS = 10;

/**
 * Every line that is shown and has a value at `x`: the picked ones, and then the highest.
 * @type {(legend: Legend, x: number) => Tip}
 */
export function readOut(legend, x) {
  const time = view.time(x);
  /** @type {Reading[]} */
  const readings = [];
  for (const entry of legend.ranked.filter((entry) => legend.isShown(entry))) {
    for (const line of entry.lines) {
      const value = valueAt(line.points, time);
      // A spike or a dip within a pixel cannot be pointed at, so the extremes nearby are told too.
      const [from, to] = [view.time(x - 1), view.time(x + 1)];
      const { isCumulative } = legend.content;
      const peak = isCumulative ? value : peakWithin(line.points, from, to);
      const lowest = isCumulative ? value : lowestWithin(line.points, from, to);
      if (peak > -Infinity) {
        readings.push({ entry, line, value, peak, lowest });
      }
    }
  }
  /** @type {(reading: Reading) => number} */
  const isPicked = ({ entry }) => Number(legend.picked.includes(entry));
  readings.sort((a, b) => isPicked(b) - isPicked(a) || b.peak - a.peak);
  const rows = readings.slice(0, TIP_ROWS).map((reading) => readingRow(legend, reading));
  if (readings.length === 0) {
    rows.push({ name: "No readings" });
  } else if (readings.length > TIP_ROWS) {
    rows.push({ name: `and ${readings.length - TIP_ROWS} lower` });
  }
  return { title: view.moment(time), rows };
}

/** @type {(legend: Legend, reading: Reading) => TipRow} */
function readingRow(legend, { entry, line, value, peak, lowest }) {
  const { unit, isSwitch } = legend.content;
  /** @type {(amount: number) => string} */
  const show = (amount) => {
    if (isSwitch) {
      return amount ? "on" : "off";
    }
    return showAmount(amount, unit, legend.options.unitScaleFactor, 3);
  };
  const now = Number.isNaN(value) ? "" : show(value);
  const [least, most] = [show(lowest), show(peak)];
  const extremes = [
    least !== now && least !== most && `down to ${least}`,
    most !== now && `up to ${most}`,
  ].filter((part) => part);
  return {
    colour: legend.colour(entry),
    name: `${entry.name}${entry.suffix} ${legend.isByLine ? "" : line.variant}`.trim(),
    value: extremes.length ? `${now} (${extremes.join(", ")})`.trim() : now,
  };
}
