// The stretch of time that every chart shows.

import { choices } from "./choices.js";
import { clockAt, showSeconds, timeStep } from "./format.js";

const NARROWEST_SECONDS = 0.002;
/** The whole run is shown with this share of it to spare, so that its end can be seen. */
const END_MARGIN = 0.02;
/** How much of the view a pan may move beyond the run's end. */
const OVERRUN = 0.4;
const TICK_SPACING = 96;
/** How much is shown on either side of a moment. Events are inferred from 10 to 60 s of figures. */
const CONTEXT_SECONDS = { least: 15, most: 60 };

export class View {
  start = 0;
  seconds = 1;
  /** The width of a chart. */
  pixels = 1;
  extent = 0;
  localStart = 0;
  unixStart = 0;
  /** The recording lacks some of the time that the reader has chosen. */
  missesTime = false;
  isWhole = true;
  /** Whether it moves along when the run grows. */
  follows = true;
  /**
   * The time of the chosen event.
   * @type {number | undefined}
   */
  marked;
  /**
   * They are told when the reader moves the view, and not when it follows the run.
   * @type {(() => void)[]}
   */
  listeners = [];

  get end() {
    return this.start + this.seconds;
  }

  get wholeSeconds() {
    return Math.max(NARROWEST_SECONDS, this.extent * (1 + END_MARGIN));
  }

  /** @type {(time: number) => number} */
  x(time) {
    return ((time - this.start) / this.seconds) * this.pixels;
  }

  /** @type {(x: number) => number} */
  time(x) {
    return this.start + (x / this.pixels) * this.seconds;
  }

  /**
   * Shows as much of a stretch as the run allows. Unless `follows` says otherwise, a view that has
   * the run's end in it stays on that.
   * @type {(start: number, seconds: number, follows?: boolean) => void}
   */
  show(start, seconds, follows) {
    this.seconds = Math.max(NARROWEST_SECONDS, Math.min(seconds, this.wholeSeconds));
    this.start = Math.max(0, Math.min(start, this.extent - this.seconds * (1 - OVERRUN)));
    this.missesTime = false;
    this.follows = follows ?? this.end >= this.extent;
    this.isWhole = this.follows && this.start === 0 && this.seconds === this.wholeSeconds;
    this.listeners.forEach((listener) => listener());
  }

  reset() {
    this.show(0, this.wholeSeconds);
  }

  /** The chosen event if it is in view, or else the middle. */
  get pivot() {
    const { marked = NaN } = this;
    return marked >= this.start && marked <= this.end ? marked : this.start + this.seconds / 2;
  }

  /** @type {(factor: number, about?: number) => void} */
  zoom(factor, about = this.pivot) {
    const seconds = Math.max(NARROWEST_SECONDS, this.seconds * factor);
    const start = about - ((about - this.start) * seconds) / this.seconds;
    this.show(factor > 1 ? Math.min(start, this.wholeSeconds - seconds) : start, seconds);
  }

  /** @type {(widths: number) => void} */
  pan(widths) {
    this.show(this.start + widths * this.seconds, this.seconds);
  }

  /**
   * Frames a stretch, or a moment with what led up to it, and stays there.
   * @type {(start: number, end?: number) => void}
   */
  focus(start, end = start) {
    const { least, most } = CONTEXT_SECONDS;
    const context = Math.max(least, Math.min(most, this.extent / 10));
    const padding = end > start ? (end - start) / 10 : context;
    const to = Math.min(Math.max(end, 0) + padding, this.wholeSeconds);
    const from = Math.max(0, Math.min(start, this.extent) - padding);
    this.show(from, to - from, false);
  }

  /** Moves to the run's end, and stays on it. */
  followEnd() {
    this.show(this.extent - this.seconds / (1 + END_MARGIN), this.seconds, true);
  }

  /**
   * Takes in a run that has grown, or that has lost its oldest part and so begins later.
   * @type {(extent: number, unixStart: number) => void}
   */
  grow(extent, unixStart) {
    const start = this.start + (this.follows ? extent - this.extent : this.unixStart - unixStart);
    this.missesTime ||= !this.follows && start < 0;
    this.extent = extent;
    this.unixStart = unixStart;
    if (this.isWhole || start + this.seconds <= 0 || start > extent) {
      this.start = 0;
      this.seconds = this.wholeSeconds;
      this.isWhole = true;
      this.follows = true;
    } else {
      this.start = Math.max(0, start);
    }
  }

  /** @type {(time: number, resolution: number) => { date: string, time: string }} */
  clock(time, resolution) {
    return clockAt(this.localStart + time, resolution);
  }

  /** Such as `10.0 s – 1:20.0`, or on the clock `12-25 23:30 – 12-26 03:58`. */
  describe() {
    const resolution = this.seconds / this.pixels;
    if (!choices.showsClock) {
      return `${showSeconds(this.start, resolution)} – ${showSeconds(this.end, resolution)}`;
    }
    const from = this.clock(this.start, resolution);
    const to = this.clock(this.end, resolution);
    const laterDate = to.date === from.date ? "" : `${to.date} `;
    return `${from.date} ${from.time} – ${laterDate}${to.time}`;
  }

  /**
   * A time in a list, in the way that the reader has chosen.
   * @type {(time: number) => string}
   */
  label(time) {
    const clock = this.clock(time, 0.1);
    return choices.showsClock ? `${clock.date} ${clock.time}` : showSeconds(time, 0.1);
  }

  /**
   * Both ways of telling a time, for a tooltip.
   * @type {(time: number) => string}
   */
  moment(time) {
    const clock = this.clock(time, 0.001);
    return `${showSeconds(time, 0.001)} · ${clock.date} ${clock.time}`;
  }

  /** @type {() => { step: number, times: number[] }} */
  ticks() {
    const step = timeStep((this.seconds * TICK_SPACING) / this.pixels);
    const offset = choices.showsClock ? this.localStart % step : 0;
    const first = Math.ceil((this.start + offset) / step);
    const length = Math.floor((this.end + offset) / step) - first + 1;
    return { step, times: Array.from({ length }, (_, count) => (first + count) * step - offset) };
  }
}

export const view = new View();
