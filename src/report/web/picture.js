// Saves the page as one PNG: all that is unfolded, for the stretch of time in view.

import { GUTTER, MARGIN, cutToWidth, textWidth, write } from "./canvas.js";
import { choices } from "./choices.js";
import { byId, element } from "./dom.js";
import { eventDetails, foremostEvents } from "./events.js";
import { counted } from "./format.js";
import { PLOT_TOP } from "./panel.js";
import { SWITCH_LANE } from "./plot.js";
import { DASHES } from "./raster.js";
import { SHEET_LINE, Sheet } from "./sheet.js";
import { tableId, tablesOf } from "./story.js";
import { ink } from "./theme.js";
import { OUTLINES } from "./timeline.js";
import { view } from "./view.js";
/** @import { Bars } from "./bars.js" */
/** @import { Board } from "./board.js" */
/** @import { Pen } from "./canvas.js" */
/** @import { Panel } from "./panel.js" */
/** @import { Row } from "./rows.js" */
/** @import { Run, RunEvent, Table } from "./run.js" */

const PICTURE_LEGEND_WIDTH = 300;
const PICTURE_LEGEND_ROW = 14.5;
const MOST_PICTURED_EVENTS = 40;
const MOST_PICTURED_ROWS = 100;
const COLUMN_GAP = 18;
const MIDLINE = SHEET_LINE / 2;

function legendLeft() {
  return GUTTER + view.pixels + MARGIN + 4;
}

/** @type {(board: Board, run: Run) => void} */
export function savePicture(board, run) {
  const panels = board.unfoldedPanels();
  [...board.strips(), ...panels].forEach((chart) => board.refresh(chart));
  const sheet = new Sheet(legendLeft() + PICTURE_LEGEND_WIDTH);
  pictureHeader(sheet, run);
  pictureStrips(sheet, board);
  if (byId("events").checkVisibility()) {
    pictureEvents(sheet, board.events.wanted());
  }
  for (const panel of panels) {
    picturePanel(sheet, panel, board.axis.canvas);
  }
  for (const table of tablesOf(run)) {
    if (!choices.folded.includes(tableId(table))) {
      pictureTable(sheet, table);
    }
  }
  const link = element("a", "");
  link.download = "gpuwho.png";
  link.href = sheet.render().toDataURL();
  link.click();
}

/** @type {(sheet: Sheet, run: Run) => void} */
function pictureHeader(sheet, run) {
  sheet.addHeading(cutToWidth(run.title, sheet.width * 0.85));
  sheet.addText(run.subtitle, ink.dim);
  const picks = byId("picked").textContent;
  const parts = [
    `Showing ${view.describe()}`,
    picks && `${choices.showsOnlyPicks ? "only" : "highlighted:"} ${picks}`,
    byId("live").textContent,
  ];
  sheet.addText(parts.filter((part) => part).join(" · "), ink.text);
  run.notes.forEach((note) => sheet.addText(note, ink.caution));
}

/** @type {(sheet: Sheet, board: Board) => void} */
function pictureStrips(sheet, { axis, flags, verdicts, regions, processes }) {
  sheet.add(SHEET_LINE / 2);
  sheet.addChart(axis.canvas);
  if (flags.canvas.checkVisibility()) {
    const key = byId("flags-key").textContent;
    sheet.addChart(flags.canvas, (pen) => write(pen, key, [legendLeft(), MIDLINE], ink.dim));
  }
  if (verdicts.canvas.checkVisibility()) {
    pictureBars(sheet, verdicts, "Verdicts");
  }
  if (regions.canvas.checkVisibility()) {
    pictureBars(sheet, regions, "Regions");
  }
  if (processes.canvas.checkVisibility()) {
    sheet.addHeading("Processes", drawOutlineKey);
    pictureBars(sheet, processes, "");
  }
}

/** @type {(sheet: Sheet, bars: Bars, title: string) => void} */
function pictureBars(sheet, bars, title) {
  const { canvas, remark } = bars.portrait();
  const key = `${title} ${remark}`.trim();
  sheet.addChart(canvas, (pen) => write(pen, key, [legendLeft(), MIDLINE], ink.dim));
}

/** @type {(pen: Pen, left: number) => void} */
function drawOutlineKey(pen, left) {
  for (const [kind, dash] of Object.entries(OUTLINES)) {
    pen.fillStyle = ink.grid;
    pen.fillRect(left, 3, 17, 9);
    if (dash) {
      pen.strokeStyle = ink.dim;
      pen.setLineDash(dash);
      pen.strokeRect(left + 0.5, 3.5, 16, 8);
    }
    write(pen, kind, [left + 22, MIDLINE], ink.dim);
    left += textWidth(kind) + 34;
  }
}

/** @type {(sheet: Sheet, events: RunEvent[]) => void} */
function pictureEvents(sheet, events) {
  const inView = events.filter(({ at }) => at >= view.start && at <= view.end);
  const listed = foremostEvents(
    events.length > MOST_PICTURED_EVENTS ? inView : events,
    MOST_PICTURED_EVENTS,
  );
  const count =
    listed.length < events.length
      ? `${listed.length} of ${events.length}: the latest in this stretch, and warnings first`
      : String(events.length);
  sheet.addHeading("Events", (pen, left) => write(pen, count, [left, MIDLINE], ink.dim));
  const timeRight = Math.max(GUTTER, ...listed.map(({ at }) => textWidth(view.label(at))));
  for (const event of listed) {
    const colour = { info: ink.dim, warning: ink.caution, critical: ink.critical }[event.severity];
    sheet.add(0, (pen) => {
      write(pen, view.label(event.at), [timeRight, MIDLINE], ink.dim, "right");
      write(pen, event.certainty, [timeRight + 10, MIDLINE], colour);
    });
    sheet.addText(event.message || event.code, ink.text, timeRight + 54);
    sheet.addText(eventDetails(event), ink.dim, timeRight + 54);
  }
}

/**
 * Each panel has the time axis under it, since nothing stays pinned in an image.
 * @type {(sheet: Sheet, panel: Panel, axis: HTMLCanvasElement) => void}
 */
function picturePanel(sheet, { content, unit, notice, legend, canvas }, axis) {
  sheet.addHeading(content.title, (pen, left) => {
    write(pen, unit.textContent, [left, MIDLINE], ink.dim);
    drawDashKey(pen, legend.namedDashes(), left + textWidth(unit.textContent) + 12);
    write(pen, legend.explanation(), [sheet.width, MIDLINE], ink.dim, "right");
  });
  if (!notice.hidden) {
    sheet.addText(notice.textContent, ink.caution);
  }
  const rows = legend.rows();
  const top = content.isSwitch ? PLOT_TOP + 1 : 0;
  const pitch = content.isSwitch ? SWITCH_LANE : PICTURE_LEGEND_ROW;
  /** @type {(pen: Pen) => void} */
  const drawLegend = (pen) =>
    rows.forEach((row, index) => drawLegendRow(pen, row, top + (index + 0.5) * pitch, sheet.width));
  sheet.addChart(canvas, drawLegend, rows.length * pitch);
  sheet.addChart(axis);
}

/** @type {(pen: Pen, dashes: { name: string, dash: number }[], left: number) => void} */
function drawDashKey(pen, dashes, left) {
  for (const { name, dash } of dashes) {
    const pattern = DASHES[dash % DASHES.length];
    write(pen, name, [left + 27, MIDLINE], ink.dim);
    for (let at = 0; at < 11; at++) {
      if (pattern[at % pattern.length] === "#") {
        pen.fillRect(left + at * 2, MIDLINE - 1, 2, 2);
      }
    }
    left += textWidth(name) + 39;
  }
}

/** @type {(pen: Pen, row: Row, y: number, right: number) => void} */
function drawLegendRow(pen, { name, suffix, value, colour, isShown }, y, right) {
  const left = legendLeft();
  const figure = isShown ? value : "hidden";
  if (isShown) {
    pen.fillStyle = colour;
    pen.fillRect(left, y - 5, 10, 10);
  }
  const room = right - left - textWidth(suffix + figure) - 24;
  write(pen, cutToWidth(name, room) + suffix, [left + 16, y], isShown ? ink.text : ink.dim);
  write(pen, figure, [right, y], ink.dim, "right");
}

/** @type {(sheet: Sheet, table: Table) => void} */
function pictureTable(sheet, { title, headings, rows, remarks }) {
  const lines = [headings.map(({ title }) => title), ...rows.slice(0, MOST_PICTURED_ROWS)];
  const widths = headings.map((_, column) => {
    const widest = Math.max(...lines.map((cells) => textWidth(cells[column])));
    return Math.min(widest, PICTURE_LEGEND_WIDTH);
  });
  sheet.addHeading(title);
  // The picture of a phone's page is narrower than some tables.
  const width = widths.reduce((sum, width) => sum + width + COLUMN_GAP, 0);
  const squeeze = Math.min(1, sheet.width / width);
  lines.forEach((cells, line) => {
    sheet.add(SHEET_LINE, (pen) => {
      pen.scale(squeeze, 1);
      let left = 0;
      cells.forEach((cell, column) => {
        const text = cutToWidth(cell, widths[column]);
        const indent = headings[column].isText ? 0 : widths[column] - textWidth(text);
        write(pen, text, [left + indent, MIDLINE], line ? ink.text : ink.dim);
        left += widths[column] + COLUMN_GAP;
      });
    });
  });
  if (rows.length > MOST_PICTURED_ROWS) {
    sheet.addText(`and ${counted(rows.length - MOST_PICTURED_ROWS, "more row")}`, ink.dim);
  }
  remarks.forEach((remark) => sheet.addText(remark, ink.dim));
}
