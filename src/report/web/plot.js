// The lines of one panel as an image. A pan moves the old pixels, and paints only the new columns.

import { channelsOf } from "./colours.js";
import { paintCrowd } from "./crowd.js";
import { element, penOf } from "./dom.js";
import { paintLine, paintSwitch } from "./raster.js";
import { ink } from "./theme.js";
import { view } from "./view.js";
/** @import { Raster } from "./raster.js" */
/** @import { Series } from "./run.js" */
/** @import { Points } from "./series.js" */

/**
 * @typedef {object} Stroke
 * @property {Points} points
 * @property {string} colour
 * @property {number} strength From 1 for the full colour down to 0 for that of the page.
 * @property {number} thickness
 * @property {number} dash
 * @property {number} [lane] A line that has one is drawn there as a bar while it is on.
 */

/** @typedef {{ strokes: Stroke[], rest: Series[], restStrength: number, height: number }} Scene */

export const SWITCH_LANE = 18;
/** Room for the thickness of a line at either end of the scale. */
export const PLOT_INSET = 2;
/** On a dark page, a line that fades as much as on a light one cannot be told from the grid. */
const FADING_ON_DARK = 0.6;

/** Fresh memory is slow to get, so all panels share this. */
let sharedBytes = new Uint8ClampedArray(0);

/** @type {(width: number, height: number) => ImageData} */
function blankImage(width, height) {
  const size = width * height * Int32Array.BYTES_PER_ELEMENT;
  if (sharedBytes.length < size) {
    sharedBytes = new Uint8ClampedArray(size);
  }
  return new ImageData(sharedBytes.subarray(0, size).fill(0), width, height);
}

export class Plot {
  canvas = element("canvas", "");
  /** @type {{ scene: Scene, top: number, first: number, seconds: number } | undefined} */
  shown;

  /**
   * A scene that has changed must be a new object. `top` is the value at the top of the scale.
   * @type {(scene: Scene, top: number) => HTMLCanvasElement}
   */
  render(scene, top) {
    const { canvas, shown } = this;
    const ratio = devicePixelRatio;
    const width = Math.round(view.pixels * ratio);
    const height = Math.round(scene.height * ratio);
    const seconds = view.seconds / width;
    const first = Math.round(view.start / seconds);
    const hasSize = canvas.width === width && canvas.height === height;
    const isSame = hasSize && shown?.scene === scene && shown.top === top;
    const shift = isSame && shown.seconds === seconds ? first - shown.first : width;
    this.shown = { scene, top, first, seconds };
    if (shift === 0) {
      return canvas;
    }
    if (!hasSize) {
      canvas.width = width;
      canvas.height = height;
    }
    const pen = penOf(canvas);
    const count = Math.min(width, Math.abs(shift));
    if (count < width) {
      pen.globalCompositeOperation = "copy";
      pen.drawImage(canvas, -shift, 0);
    }
    const left = shift > 0 ? width - count : 0;
    const image = blankImage(count, height);
    const low = new Float64Array(count);
    const high = new Float64Array(count);
    paintScene(scene, {
      pixels: new Int32Array(image.data.buffer, 0, count * height),
      width: count,
      height,
      columns: { first: first + left, seconds, low, high },
      floor: height - PLOT_INSET * ratio,
      pixelsAUnit: (height - PLOT_INSET * ratio * 2) / top,
      ratio,
    });
    pen.putImageData(image, left, 0);
    return canvas;
  }
}

/** @type {(scene: Scene, raster: Raster) => void} */
function paintScene({ strokes, rest, restStrength }, raster) {
  if (rest.length > 0) {
    paintCrowd(raster, rest, pixelOf(ink.rest, restStrength));
  }
  for (const { points, colour, strength, thickness, dash, lane } of strokes) {
    const pixel = pixelOf(colour, strength);
    if (lane === undefined) {
      paintLine(raster, { points, pixel, dash, thickness });
    } else {
      paintSwitch(raster, points, lane * SWITCH_LANE + 4, (lane + 1) * SWITCH_LANE - 2, pixel);
    }
  }
}

/**
 * A colour as the four bytes of an image's pixel. A weak one is mixed with the page's.
 * @type {(colour: string, strength: number) => number}
 */
function pixelOf(colour, strength) {
  const paper = channelsOf(ink.paper);
  const isDark = paper.every((level) => level < 128);
  const fading = (1 - strength) * (isDark ? FADING_ON_DARK : 1);
  const mixed = channelsOf(colour).map((level, at) => level * (1 - fading) + paper[at] * fading);
  return new Int32Array(Uint8Array.of(...mixed, 255).buffer)[0];
}
