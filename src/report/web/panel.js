// One metric over time: its lines, scale, ceilings and exit lines.

import { drawBackdrop } from "./backdrop.js";
import { GUTTER, beginChart, chartCanvas, rule, textWidth, write, writeOnPatch } from "./canvas.js";
import { choices } from "./choices.js";
import { element, setText } from "./dom.js";
import { roundStep, showAmount } from "./format.js";
import { narrowWindow } from "./layout.js";
import { Legend } from "./legend.js";
import { PLOT_INSET, Plot, SWITCH_LANE } from "./plot.js";
import { readOut } from "./readout.js";
import { highestWithin, rangeFor } from "./scale.js";
import { ink } from "./theme.js";
import { view } from "./view.js";
/** @import { Hit, Pen } from "./canvas.js" */
/** @import { Content } from "./contents.js" */
/** @import { Scene, Stroke } from "./plot.js" */
/** @import { Entry } from "./ranking.js" */
/** @import { Options, Run, Series } from "./run.js" */
/** @import { Range } from "./scale.js" */

const PLOT_HEIGHT = 150;
/** Room above and below for half a line of text. */
export const PLOT_TOP = 6;
const LABEL_ROOM = 14;
const LANE_NAME_RAISE = 2;
const THICKNESS = { usual: 1.5, picked: 3, behindPicked: 1 };
/** Where a line is all noise no dash shows, so a dashed one is paler too. */
const STRENGTH = { dashed: 0.7, behindPicked: 0.4 };

export class Panel {
  plot = new Plot();
  unit = element("span", "dim");
  offScale = element("span", "dim off-scale");
  /** Says which event this panel is the evidence for. */
  notice = element("p", "note");
  /** @type {Scene} */
  scene = { strokes: [], rest: [], restStrength: 1, height: PLOT_HEIGHT };
  /**
   * Those that are shown, highest first.
   * @type {Series[]}
   */
  lines = [];
  /** @type {number[]} */
  ceilings = [];

  /**
   * @param {Run} run
   * @param {Content} content
   * @param {Options} options
   */
  constructor(run, content, options) {
    this.run = run;
    this.content = content;
    this.options = options;
    this.legend = new Legend(content, options);
    this.canvas = chartCanvas(content.title);
    const { dashKey, heading, list } = this.legend;
    const title = element("b", "", content.title);
    this.summary = element("summary", "", title, this.unit, this.offScale, dashKey);
    const side = element("div", "side", heading, list.box);
    const row = element("div", "row", this.canvas, side);
    this.box = element("details", "panel", this.summary, this.notice, row);
    this.box.id = `panel-${content.key}`;
    this.box.classList.toggle("switches", content.isSwitch);
  }

  /** @type {(run: Run, content: Content) => void} */
  take(run, content) {
    this.run = run;
    this.content = content;
    this.legend.take(content);
  }

  /** Works out all that does not depend on the view. */
  compose() {
    const { legend, content } = this;
    const named = legend.named.filter((entry) => legend.isShown(entry));
    const rest = legend.rest.filter((entry) => legend.isShown(entry));
    this.lines = [...named, ...rest].flatMap((entry) => entry.lines);
    this.lines.sort((a, b) => b.measures.peak - a.measures.peak);
    const ceilings = new Set(this.lines.flatMap((line) => line.ceiling ?? []));
    this.ceilings = [...ceilings].sort((a, b) => b - a);

    const picked = named.filter((entry) => legend.picked.includes(entry));
    const others = named.filter((entry) => !picked.includes(entry));
    // Small lines are drawn over the big ones, and picked ones over all.
    others.sort((a, b) => b.value - a.value);
    const isBehind = picked.length > 0;
    const standsOut = isBehind && others.length + rest.length > 0 && !legend.isByLine;
    const strength = isBehind ? STRENGTH.behindPicked : 1;
    const behind = isBehind ? THICKNESS.behindPicked : THICKNESS.usual;
    const front = standsOut ? THICKNESS.picked : THICKNESS.usual;
    this.scene = {
      strokes: [
        ...others.flatMap((entry) => this.strokesOf(entry, strength, behind)),
        ...picked.flatMap((entry) => this.strokesOf(entry, 1, front)),
      ],
      rest: rest.flatMap((entry) => entry.lines),
      restStrength: strength,
      height: content.isSwitch ? legend.named.length * SWITCH_LANE + PLOT_INSET : PLOT_HEIGHT,
    };
    // A panel that has not been drawn yet must have its height, or a scroll would miss its mark.
    this.canvas.style.height = `${this.scene.height + PLOT_TOP * 2}px`;
    legend.show();
  }

  /** @type {(entry: Entry, strength: number, thickness: number) => Stroke[]} */
  strokesOf(entry, strength, thickness) {
    const { legend } = this;
    return entry.lines.map((line) => ({
      points: line.points,
      colour: legend.colour(entry),
      strength: legend.dash(line) ? strength * STRENGTH.dashed : strength,
      thickness,
      dash: legend.dash(line),
      lane: this.content.isSwitch ? legend.named.indexOf(entry) : undefined,
    }));
  }

  /** @type {(value: number) => string} */
  show(value) {
    return showAmount(value, this.content.unit, this.options.unitScaleFactor, 1);
  }

  /** @type {(value: number, range: Range) => number} */
  y(value, { top }) {
    return PLOT_TOP + PLOT_INSET + (1 - value / top) * (this.scene.height - PLOT_INSET * 2);
  }

  draw() {
    const { scene, content, options } = this;
    const range = rangeFor(highestWithin(this.lines, view.start, view.end), this.ceilings, {
      unit: content.unit,
      unitScaleFactor: options.unitScaleFactor,
      fitsAxis: choices.fitsAxis ?? options.fitAxis,
    });
    const pen = beginChart(this.canvas, scene.height + PLOT_TOP * 2);
    drawBackdrop(pen, this.run, PLOT_TOP, scene.height - PLOT_INSET);
    if (content.isSwitch) {
      this.drawLines(pen, 1);
      this.nameLanes(pen);
      return;
    }
    this.drawScale(pen, range);
    this.drawLines(pen, range.top);
    this.drawExits(pen, range);
    this.labelCeilings(pen, range);
    if (this.lines.length === 0) {
      const middle = [view.pixels / 2, PLOT_TOP + scene.height / 2];
      write(pen, "Nothing that is shown has a line here", middle, ink.dim, "center");
    }
    setText(this.unit, range.scale.suffix + content.remark);
    const distant = range.distant && ` · ceiling ${this.show(range.distant)} is off the scale`;
    setText(this.offScale, distant || "");
  }

  /** @type {(pen: Pen, range: Range) => void} */
  drawScale(pen, range) {
    const { divisor } = range.scale;
    const step = roundStep(range.top / divisor / 5);
    for (let count = 0; count * step * divisor <= range.top; count++) {
      const y = this.y(count * step * divisor, range);
      rule(pen, ink.grid, [0, y, view.pixels - 1, y]);
      write(pen, String(Number((count * step).toPrecision(6))), [-8, y], ink.dim, "right");
    }
    for (const y of range.ceilings.map((ceiling) => this.y(ceiling, range))) {
      rule(pen, ink.critical, [0, y, view.pixels - 1, y], [5, 4]);
    }
  }

  /** @type {(pen: Pen, top: number) => void} */
  drawLines(pen, top) {
    const lines = this.plot.render(this.scene, top);
    const { e: left } = pen.getTransform();
    pen.save();
    pen.resetTransform();
    pen.drawImage(lines, left, Math.round(PLOT_TOP * devicePixelRatio));
    pen.restore();
  }

  /**
   * In a wide window the legend stands beside the lanes, and names them. Here a name begins left
   * of its lane and is raised, so that it never covers the whole height of a bar.
   * @type {(pen: Pen) => void}
   */
  nameLanes(pen) {
    if (narrowWindow.matches) {
      this.legend.named.forEach(({ name }, lane) => {
        const y = PLOT_TOP + (lane + 0.5) * SWITCH_LANE - LANE_NAME_RAISE;
        writeOnPatch(pen, name, [2 - GUTTER, y], ink.text);
      });
    }
  }

  /** @type {(pen: Pen, range: Range) => void} */
  drawExits(pen, range) {
    const { legend } = this;
    if (!this.options.exitLines || !["B", "requests"].includes(this.content.unit)) {
      return;
    }
    const exited = legend.named.filter((entry) => entry.process?.hasExited);
    for (const entry of exited.filter((entry) => legend.isShown(entry))) {
      for (const { end, last } of entry.lines.map((line) => line.measures)) {
        if (end > view.start && end <= view.end) {
          const ends = [view.x(end), this.y(last, range), view.x(end), this.y(0, range)];
          rule(pen, legend.colour(entry), ends, [2, 3]);
        }
      }
    }
  }

  /** @type {(pen: Pen, range: Range) => void} */
  labelCeilings(pen, range) {
    let left = 0;
    let top = 0;
    let previous = -Infinity;
    for (const ceiling of range.ceilings) {
      const y = this.y(ceiling, range);
      // Ceilings that lie close together are named in one row, above the highest.
      if (y - previous > LABEL_ROOM) {
        left = 4;
        top = Math.max(PLOT_TOP, y - 7);
      }
      writeOnPatch(pen, this.show(ceiling), [left, top], ink.critical);
      left += textWidth(this.show(ceiling)) + 10;
      previous = y;
    }
    if (range.distant) {
      const text = `↑ ${this.show(range.distant)}`;
      writeOnPatch(pen, text, [view.pixels - textWidth(text) - 4, PLOT_TOP], ink.critical);
    }
  }

  /** @type {(x: number) => Hit} */
  hit(x) {
    return readOut(this.legend, x);
  }
}
