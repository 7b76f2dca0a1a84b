// Lanes of labelled bars, which the region strip and the process timeline both are.

import { beginChart, chartCanvas, cutToWidth, rule, textWidth, write } from "./canvas.js";
import { choices, choose, toggled } from "./choices.js";
import { byId, setText } from "./dom.js";
import { shorten } from "./format.js";
import { MOST_LABEL_ROWS, placeLabels } from "./labels.js";
import { ink } from "./theme.js";
import { view } from "./view.js";
/** @import { Hit, Pen } from "./canvas.js" */
/** @import { Label, PlacedLabel } from "./labels.js" */

/**
 * @typedef {object} Bar
 * @property {string} key What the reader picks it by.
 * @property {number} start
 * @property {number} end
 * @property {number} lane
 * @property {number} depth How many ancestors it has.
 * @property {Bar} [parent]
 * @property {string} name
 * @property {string} suffix
 * @property {() => string} colour
 * @property {number[]} [outline] Its dash.
 * @property {boolean} [needsNoLabel] Its colour says enough where its name does not fit.
 * @property {() => Hit} hit
 */

/**
 * A bar that is in sight, in pixels. `text` is what fits into it, which may be nothing.
 * @typedef {{ bar: Bar, left: number, width: number, top: number, text: string }} Shape
 */

export const LANE = 16;
export const LABEL_ROW = 14;
/** Where labels lack room, they are cut to this many characters. */
const CROWDED_LABEL = 32;
/** How far beside a thin bar the pointer may be. */
export const AIM_PIXELS = 4;
/** Browsers limit the height of a canvas. Beyond this many lanes even an expanded strip scrolls. */
export const MOST_LANES = 200;
/** A name is cut short to make room for its suffix only if this much of it is left. */
const LEAST_NAME_PIXELS = 80;
/** Links to children that began before the view are drawn left of it, like a tree of folders. */
const GUIDE = { left: -44, indent: 7, right: -4 };
const FADED = 0.3;

/** @type {(labels: PlacedLabel[]) => number} */
export function labelRowsOf(labels) {
  return Math.max(0, ...labels.map((label) => label.row + 1));
}

/**
 * Names stay whole if all of them then find a place.
 * @type {(labelsCutTo: (characters: number) => Label[]) => PlacedLabel[]}
 */
export function placeNames(labelsCutTo) {
  const labels = labelsCutTo(CROWDED_LABEL);
  const cut = placeLabels(labels, view.pixels);
  const whole = cut.length === labels.length ? placeLabels(labelsCutTo(Infinity), view.pixels) : [];
  return whole.length === labels.length ? whole : cut;
}

/**
 * Writes labels in rows from `top`, each with a leader from what it names.
 * @type {(pen: Pen, labels: PlacedLabel[], top: number) => void}
 */
export function drawLabels(pen, labels, top) {
  for (const { anchor, y, left, width, row } of labels) {
    const foot = Math.max(left + 2, Math.min(anchor, left + width - 2));
    rule(pen, ink.rest, [anchor, y, anchor, top - 2], [1, 2]);
    rule(pen, ink.rest, [anchor, top - 2, foot, top + row * LABEL_ROW + 2]);
  }
  for (const { text, left, width, row } of labels) {
    pen.clearRect(left, top + row * LABEL_ROW + 2, width, LABEL_ROW - 2);
    write(pen, text, [left, top + (row + 0.5) * LABEL_ROW + 1], ink.text);
  }
}

export class Bars {
  /** @type {Bar[][]} */
  lanes = [];
  /** Never shrinks, so that the panels below hold still during a pan. */
  labelRows = 0;
  /** @type {Bar | undefined} */
  hovered;

  /**
   * Only the lanes in sight are drawn. The element `id` holds the canvas and scrolls through them.
   * @param {string} id
   * @param {string} description
   * @param {() => number} usualLanes How many are in sight, until the reader asks for all.
   */
  constructor(id, description, usualLanes) {
    this.id = id;
    this.usualLanes = usualLanes;
    this.canvas = chartCanvas(description);
    this.scroller = byId(id);
    this.scroller.prepend(this.canvas);
    this.scroller.onscroll = () => this.draw();
    this.more = byId(`${id}-more`);
    this.more.onclick = () => choose({ expanded: toggled(choices.expanded, id) });
  }

  /** @type {(bars: Bar[]) => void} */
  take(bars) {
    const length = bars.reduce((count, bar) => Math.max(count, bar.lane + 1), 0);
    this.lanes = Array.from({ length }, () => []);
    for (const bar of bars.toSorted((a, b) => a.start - b.start)) {
      this.lanes[bar.lane].push(bar);
    }
    this.hovered = this.hovered && bars.find((bar) => bar.key === this.hovered?.key);
  }

  isExpanded() {
    return choices.expanded.includes(this.id);
  }

  lanesInSight() {
    return Math.min(this.lanes.length, this.isExpanded() ? MOST_LANES : this.usualLanes());
  }

  firstLane() {
    const scrolled = Math.round(this.scroller.scrollTop / LANE);
    return Math.max(0, Math.min(scrolled, this.lanes.length - this.lanesInSight()));
  }

  /**
   * Scrolls to the bar with this key, if it is out of sight.
   * @type {(key: string) => void}
   */
  reveal(key) {
    const lane = this.lanes.findIndex((bars) => bars.some((bar) => bar.key === key));
    const first = this.firstLane();
    if (lane >= 0 && (lane < first || lane >= first + this.lanesInSight())) {
      this.scroller.scrollTop = (lane - Math.floor(this.lanesInSight() / 2)) * LANE;
    }
  }

  draw() {
    const first = this.firstLane();
    const count = this.lanesInSight();
    const total = this.lanes.length;
    const shapes = this.shapes(first, count);
    const labels = placeNames((characters) => homelessLabels(shapes, characters));
    this.labelRows = Math.max(this.labelRows, labelRowsOf(labels));
    const height = count * LANE + 4 + this.labelRows * LABEL_ROW;
    this.paint(beginChart(this.canvas, height), shapes, labels, count);
    this.scroller.style.height = `${height}px`;
    this.scroller.style.setProperty("--unseen", `${(total - count) * LANE}px`);
    const part = count < total ? `lanes ${first + 1}–${first + count} of ${total} · ` : "";
    setText(this.more, part + (this.isExpanded() ? "show fewer" : "show all"));
    this.more.hidden = total <= this.usualLanes() && !this.isExpanded();
  }

  /** A drawing of all lanes, or of as many as a canvas holds. */
  portrait() {
    const count = Math.min(this.lanes.length, MOST_LANES);
    const first = Math.min(this.firstLane(), this.lanes.length - count);
    const shapes = this.shapes(first, count);
    const labels = placeNames((characters) => homelessLabels(shapes, characters));
    const rows = labels.length ? MOST_LABEL_ROWS : 0;
    const canvas = chartCanvas("");
    this.paint(beginChart(canvas, count * LANE + 4 + rows * LABEL_ROW), shapes, labels, count);
    const part = `lanes ${first + 1}–${first + count} of ${this.lanes.length}`;
    return { canvas, remark: count < this.lanes.length ? part : "" };
  }

  /** @type {(first: number, count: number) => Shape[]} */
  shapes(first, count) {
    /** @type {Shape[]} */
    const shapes = [];
    this.lanes.slice(first, first + count).forEach((lane, row) => {
      let covered = -1;
      for (const bar of lane) {
        const left = Math.max(0, view.x(bar.start));
        const right = Math.min(view.pixels, view.x(bar.end));
        // Of many bars in one pixel, one is enough.
        if (left <= right && (right >= covered || choices.picks.includes(bar.key))) {
          covered = Math.floor(right) + 1;
          const width = Math.max(2, right - left - 1);
          shapes.push({ bar, left, width, top: row * LANE, text: textWithin(bar, width - 10) });
        }
      }
    });
    return shapes;
  }

  /**
   * Links lie over the bars, so that each can be followed, and names over the links.
   * @type {(pen: Pen, shapes: Shape[], labels: PlacedLabel[], lanes: number) => void}
   */
  paint(pen, shapes, labels, lanes) {
    const { hovered } = this;
    /** @type {(bar: Bar) => boolean} */
    const isLinkLit = (bar) => !hovered || bar === hovered || bar.parent === hovered;
    /** @type {(bar: Bar) => boolean} */
    const isLit = (bar) => isLinkLit(bar) || bar === hovered?.parent;
    drawLabels(pen, labels, lanes * LANE + 3);
    for (const shape of shapes) {
      drawBar(pen, shape, isLit(shape.bar) ? 1 : FADED);
    }
    for (const shape of shapes.filter(({ bar }) => isLinkLit(bar))) {
      drawLink(pen, shape, hovered ? ink.text : ink.dim);
    }
    for (const { bar, left, top, text } of shapes.filter(({ text }) => text)) {
      write(pen, text, [left + 6, top + LANE / 2 + 0.5], isLit(bar) ? ink.text : ink.info);
    }
  }

  /** @type {(x: number, y: number) => Bar | undefined} */
  barAt(x, y) {
    const row = Math.floor(y / LANE);
    const lane = row < this.lanesInSight() ? this.lanes[this.firstLane() + row] : undefined;
    /** @type {(slack: number) => Bar | undefined} */
    const within = (slack) =>
      lane?.find((bar) => view.x(bar.start) - slack <= x && x <= view.x(bar.end) + slack);
    return within(0) ?? within(AIM_PIXELS);
  }

  /** @type {(x: number, y: number) => Hit | undefined} */
  hit(x, y) {
    return this.barAt(x, y)?.hit();
  }

  /** @type {(point?: { x: number, y: number }) => void} */
  hover(point) {
    const bar = point && this.barAt(point.x, point.y);
    if (bar !== this.hovered) {
      this.hovered = bar;
      this.draw();
    }
  }
}

/** @type {(bar: Bar, room: number) => string} */
function textWithin({ name, suffix }, room) {
  if (room <= 0) {
    return "";
  }
  const roomForName = room - textWidth(suffix);
  if (roomForName >= Math.min(LEAST_NAME_PIXELS, textWidth(name))) {
    return cutToWidth(name, roomForName) + suffix;
  }
  return textWidth(name) <= room ? name : "";
}

/** @type {(shapes: Shape[], characters: number) => Label[]} */
function homelessLabels(shapes, characters) {
  const homeless = shapes.filter(({ bar, text }) => !text && !bar.needsNoLabel);
  return homeless.map(({ bar, left, width, top }) => {
    const isPicked = choices.picks.includes(bar.key);
    const text = shorten(bar.name, characters) + (isPicked ? bar.suffix : "");
    return {
      text,
      width: textWidth(text),
      anchor: Math.min(view.pixels, left + width / 2),
      weight: isPicked ? view.pixels : width,
      y: top + LANE - 1,
    };
  });
}

/** @type {(pen: Pen, shape: Shape, strength: number) => void} */
function drawBar(pen, { bar, left, width, top }, strength) {
  pen.fillStyle = ink.paper;
  pen.fillRect(left, top + 1, width, LANE - 2);
  pen.fillStyle = bar.colour();
  pen.globalAlpha = strength * (width < 8 ? 1 : 0.38);
  pen.fillRect(left, top + 1, width, LANE - 2);
  pen.globalAlpha = strength;
  pen.fillRect(left, top + 1, 2, LANE - 2);
  const isPicked = choices.picks.includes(bar.key);
  if (bar.outline || isPicked) {
    pen.strokeStyle = isPicked ? ink.text : ink.dim;
    pen.lineWidth = isPicked ? 2 : 1;
    pen.setLineDash(bar.outline ?? []);
    pen.strokeRect(Math.floor(left) + 0.5, top + 1.5, Math.round(width), LANE - 3);
    pen.lineWidth = 1;
  }
  pen.globalAlpha = 1;
}

/**
 * A line from a dot on the parent's lower edge down to the child's start, where it turns right.
 * @type {(pen: Pen, shape: Shape, colour: string) => void}
 */
function drawLink(pen, { bar, left, top }, colour) {
  if (!bar.parent) {
    return;
  }
  const middle = top + LANE / 2;
  const parentTop = top - (bar.lane - bar.parent.lane) * LANE;
  if (bar.start <= view.start) {
    const x = Math.min(GUIDE.right, GUIDE.left + bar.depth * GUIDE.indent);
    rule(pen, colour, [x, parentTop + LANE / 2, x, middle]);
    rule(pen, colour, [x, parentTop + LANE / 2, 0, parentTop + LANE / 2]);
    rule(pen, colour, [x, middle, 0, middle]);
    return;
  }
  rule(pen, colour, [left, parentTop + LANE - 2, left, middle]);
  rule(pen, colour, [left, middle, left + 4, middle]);
  pen.fillStyle = colour;
  pen.fillRect(Math.floor(left) - 1, parentTop + LANE - 4, 3, 3);
}
