// A series' points: decoding, sums, smoothing, and their reduction to pixel columns.

/**
 * Each value holds until the next time. NaN is a gap, and the last value always is one.
 * With `sums`, the line is the running total of those values instead.
 * @typedef {{ times: Float64Array, values: Float64Array, sums?: Float64Array }} Points
 */

const TICKS_A_SECOND = 10000;
const STEPS_A_WINDOW = 8;
const DIGITS = new Uint8Array(128);
[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"].forEach((letter, digit) => {
  DIGITS[letter.charCodeAt(0)] = digit;
});

class NumberReader {
  position = 0;

  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  next() {
    let number = 0;
    // Arithmetic and no shifts, which would stop at 32 bits.
    for (let weight = 1; ; weight *= 32) {
      const digit = DIGITS[this.text.charCodeAt(this.position++) & 127];
      number += (digit & 31) * weight;
      if (digit < 32) {
        return number;
      }
    }
  }
}

/**
 * Maps 0, 1, 2, 3 and so on to 0, -1, 1, -2. A branch on the sign would be guessed wrong half of
 * the time.
 * @type {(number: number) => number}
 */
function unzigzag(number) {
  const odd = number & 1;
  return (number + odd) * (0.5 - odd);
}

/**
 * Reads what `points.rs` wrote, and puts it after the first `kept` points of `earlier`.
 * @param {{ text: string, count: number, step: number }} packed
 * @param {number} end
 * @param {Points | undefined} earlier
 * @param {number} kept
 * @returns {Points}
 */
export function decode({ text, count, step }, end, earlier, kept) {
  const last = kept + count;
  const [times, values] = [new Float64Array(last + 1), new Float64Array(last + 1)];
  if (earlier) {
    times.set(earlier.times.subarray(0, kept));
    values.set(earlier.values.subarray(0, kept));
  }
  const reader = new NumberReader(text);
  let interval = 0;
  let ticks = 0;
  let steps = 0;
  for (let index = kept; index < last; index++) {
    interval += unzigzag(reader.next());
    ticks += interval;
    times[index] = ticks / TICKS_A_SECOND;
    const change = reader.next();
    if (change === 0) {
      values[index] = NaN;
    } else {
      steps += unzigzag(change - 1);
      values[index] = steps * step;
    }
  }
  times[last] = Math.max(end, times[last - 1] ?? 0);
  values[last] = NaN;
  return { times, values };
}

/**
 * The last point at or before `time`, or -1.
 * @type {(times: Float64Array, time: number) => number}
 */
function indexAt(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low - 1;
}

/** @type {(points: Points, time: number) => number} */
export function valueAt({ times, values, sums }, time) {
  const index = indexAt(times, time);
  return index < 0
    ? NaN
    : sums
      ? sums[index] + values[index] * (time - times[index])
      : values[index];
}

/**
 * A gap adds nothing, and spoils nothing after it.
 * @type {(points: Points) => Points}
 */
export function cumulative({ times, values }) {
  const sums = new Float64Array(times.length);
  for (let index = 1; index < times.length; index++) {
    sums[index] = sums[index - 1] + (values[index - 1] || 0) * (times[index] - times[index - 1]);
  }
  return { times, values, sums };
}

/**
 * @typedef {object} Measures
 * @property {number} lowest
 * @property {number} peak
 * @property {number} area
 * @property {number} seconds For how long it has a value.
 * @property {number} end The time at which its line stops.
 * @property {number} last The value there.
 */

/** @type {(points: Points) => Measures} */
export function measure({ times, values }) {
  let lowest = Infinity;
  let peak = -Infinity;
  let area = 0;
  let seconds = 0;
  let last = -1;
  for (let index = 0; index + 1 < times.length; index++) {
    const value = values[index];
    if (!Number.isNaN(value)) {
      lowest = value < lowest ? value : lowest;
      peak = value > peak ? value : peak;
      const length = times[index + 1] - times[index];
      area += Math.abs(value) * length;
      seconds += length;
      last = index;
    }
  }
  return { lowest, peak, area, seconds, end: times[last + 1], last: values[last] };
}

/**
 * The highest value between two times, or -Infinity.
 * @type {(points: Points, from: number, to: number) => number}
 */
export function peakWithin({ times, values, sums }, from, to) {
  const first = Math.max(0, indexAt(times, from));
  let peak = -Infinity;
  for (let index = indexAt(times, to); index >= first; index--) {
    const value = values[index];
    if (sums && !Number.isNaN(value)) {
      // A running total is highest where it ends.
      return sums[index] + value * (Math.min(to, times[index + 1]) - times[index]);
    }
    if (value > peak) {
      peak = value;
    }
  }
  return peak;
}

/**
 * The lowest value between two times, or Infinity.
 * @type {(points: Points, from: number, to: number) => number}
 */
export function lowestWithin({ times, values }, from, to) {
  const nearby = values.subarray(Math.max(0, indexAt(times, from)), indexAt(times, to) + 1);
  return nearby.reduce((lowest, value) => (value < lowest ? value : lowest), Infinity);
}

/**
 * Means over `window` seconds, at most one each `stride`; either may be 0. No mean reaches
 * across a gap.
 * @type {(points: Points, window: number, stride: number) => Points}
 */
export function resample(points, window, stride) {
  const { times, values } = points;
  const total = cumulative(points);
  const step = Math.max(stride, window / STEPS_A_WINDOW, 1 / TICKS_A_SECOND);
  /** @type {[number[], number[]]} */
  const [newTimes, newValues] = [[], []];
  for (let first = 0, gap = 0; first < times.length; first = ++gap) {
    while (!Number.isNaN(values[gap])) {
      gap++;
    }
    for (let time = times[first]; time < times[gap];) {
      const from = Math.max(times[first], window ? time + (step - window) / 2 : time);
      const to = Math.min(times[gap], window ? time + (step + window) / 2 : time);
      const index = Math.min(indexAt(times, from), gap - 1);
      const isFlat = to <= times[index + 1];
      const upTo = to < times[gap] ? valueAt(total, to) : (total.sums?.[gap] ?? NaN);
      newTimes.push(time);
      newValues.push(isFlat ? values[index] : (upTo - valueAt(total, from)) / (to - from));
      // Nothing changes until the window reaches the next point.
      time += step * (isFlat ? Math.max(1, Math.floor((times[index + 1] - to) / step)) : 1);
    }
    newTimes.push(times[gap]);
    newValues.push(NaN);
  }
  return { times: Float64Array.from(newTimes), values: Float64Array.from(newValues) };
}

/**
 * Pixel columns, counted from the run's start, and room for the lowest and highest value in each.
 * @typedef {{ first: number, seconds: number, low: Float64Array, high: Float64Array }} Columns
 */

/**
 * The columns that a line passes through, and the point at which the first of them begins.
 * @typedef {{ from: number, to: number, index: number }} Sweep
 */

/**
 * Only the columns from `left` up to `right` count.
 * @type {(points: Points, columns: Columns, left: number, right: number) => Sweep}
 */
export function sweepOf({ times, values }, { first, seconds }, left, right) {
  const final = times.length - 1;
  const end = times[final > 0 && Number.isNaN(values[final - 1]) ? final - 1 : final];
  const from = Math.max(left, Math.floor(times[0] / seconds) - first);
  const to = Math.min(right, Math.floor(end / seconds) - first + 1);
  // From just before the column, so that a step on its very edge is drawn too.
  const before = (first + from - 1e-6) * seconds;
  const index = from < to ? Math.max(0, indexAt(times, before)) : 0;
  return { from, to, index };
}

/**
 * Each column takes in the value that it begins with and every point within it, so its first,
 * last, lowest and highest value are all drawn and a spike of one sample survives. In a gap, `low`
 * is above `high`. Returns the range of columns that were filled.
 * @type {(points: Points, columns: Columns) => [number, number]}
 */
export function reduce(points, columns) {
  const { times, values, sums } = points;
  const { first, seconds, low, high } = columns;
  const { from, to, index: firstIndex } = sweepOf(points, columns, 0, low.length);
  const final = times.length - 1;
  let index = firstIndex;
  for (let column = from; column < to; column++) {
    const left = (first + column) * seconds;
    const right = (first + column + 1) * seconds;
    let lowest = Infinity;
    let highest = -Infinity;
    for (; ; index++) {
      const isLast = index === final || times[index + 1] >= right;
      let begins = values[index];
      let ends = begins;
      if (sums) {
        begins = sums[index] + values[index] * Math.max(0, left - times[index]);
        ends = sums[index] + values[index] * ((isLast ? right : times[index + 1]) - times[index]);
      }
      lowest = begins < lowest ? begins : lowest;
      highest = ends > highest ? ends : highest;
      if (isLast) {
        break;
      }
    }
    low[column] = lowest;
    high[column] = highest;
  }
  return [from, to];
}
