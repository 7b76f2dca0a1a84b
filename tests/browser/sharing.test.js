// The address and the saved image show what the reader saw.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { assertRange, drag, entry, isSeen, loaded, open, textsOn } from "./reader.js";
import { shownIn, visit } from "./reader.js";
import { LOAD, knownRun, pageOf, saved, throttledNode } from "./recordings.js";
import { Recording, SAMPLE } from "./support.js";

test("a reload and a colleague get the same range, theme, folds and series", async (context) => {
  const page = await open(context, [], SAMPLE);
  await drag(page, 20, 60);
  await page.click("#dark");
  await page.click("#clock");
  await page.click("#panel-gpu-memory summary b");
  await entry(page, "process-cpu", "48211").locator(".toggle").click();
  await page.locator("#panel-process-cpu").evaluate((panel) => panel.scrollIntoView());
  await page.waitForURL(/at=panel-process-cpu/);
  assert.match(page.url(), /#from=(19|20)[.\d]*&to=(59|60)[.\d]*&theme=dark/);
  const sight = async (page) => ({
    isAtPanel: await isSeen(page, "#panel-process-cpu"),
    range: await page.textContent("#range"),
    theme: await page.getAttribute("html", "data-theme"),
    folded: await page.locator("details:not([open]) b").allTextContents(),
    shown: await shownIn(page, "process-cpu"),
    scale: await textsOn(page, "#panel-process-cpu"),
  });
  const seen = await sight(page);
  assert.deepEqual([seen.theme, seen.folded, seen.shown.length], ["dark", ["GPU memory"], 10]);
  assert.deepEqual(await sight(await loaded(await visit(context, page.url()))), seen);
  await page.reload();
  assert.deepEqual(await sight(await loaded(page)), seen);
});

test("Back undoes one zoom at a time, and a whole pan at once", async (context) => {
  const page = await open(context);
  await drag(page, 200, 800);
  await drag(page, 400, 600);
  await drag(page, 550, 450, "middle");
  await assertRange(page, [500, 700], 3);
  for (const expected of [
    [400, 600],
    [200, 800],
    [0, 1020],
  ]) {
    await page.goBack();
    await assertRange(page, expected, 3);
  }
  await page.goForward();
  await assertRange(page, [200, 800], 3);
  await page.keyboard.press("+");
  await page.goBack();
  await assertRange(page, [200, 800], 3);
});

test("an address that is typed is followed, and nonsense in it is ignored", async (context) => {
  const address = pageOf(knownRun());
  const page = await loaded(await visit(context, `${address}#from=100&to=300`));
  await assertRange(page, [100, 300]);
  for (const [hash, expected] of [
    ["from=900", [900, 1020]],
    ["from=9&to=x%&hide=%00&only=<img>&fold=title&at=tip&event=1", [9, 1020]],
    ["from=7&to=3", [0, 1020]],
    ["from=5000", [0, 1020]],
    ["from=5000&to=5010", [0, 1020]],
  ]) {
    await page.goto(`${address}#${hash}`);
    await assertRange(page, expected);
    assert.equal((await shownIn(page, "process-rss")).length, 11);
  }
});

/** The texts in the saved image, each with its place. */
async function savedTexts(page) {
  await page.evaluate(() => {
    const { toDataURL } = HTMLCanvasElement.prototype;
    const { drawImage } = CanvasRenderingContext2D.prototype;
    HTMLCanvasElement.prototype.toDataURL = function () {
      window.saved = this.written;
      return toDataURL.call(this);
    };
    CanvasRenderingContext2D.prototype.drawImage = function (chart, ...place) {
      const top = this.getTransform().f;
      const texts = (chart.written ?? []).map((text) => ({ ...text, y: text.y + top }));
      this.canvas.written?.push(...texts, { text: `[${chart.ariaLabel}]`, y: top });
      drawImage.call(this, chart, ...place);
    };
  });
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
  const png = readFileSync(await download.path());
  const written = await page.evaluate(() => window.saved);
  assert.equal(png.toString("latin1", 1, 4), "PNG");
  assert.ok(written.every(({ y }) => y > 0 && y < png.readUInt32BE(20)));
  return written;
}

test("the image has the range, events, keys, tables, and an axis a panel", async (context) => {
  const page = await open(context, [], SAMPLE);
  await drag(page, 20, 60);
  await page.click("#panel-gpu-power summary b");
  const texts = (await savedTexts(page)).map(({ text }) => text);
  for (const expected of [
    `Showing ${await page.textContent("#range")}`,
    ...(await page.locator(".event small").allTextContents()).map((text) => text.slice(0, 20)),
    "GPU 0 is filling up",
    "hollow is likely",
    "orphan",
    "evicted",
    "22.2 GiB",
    "Top processes",
  ]) {
    assert.ok(texts.join("\n").includes(expected), expected);
  }
  assert.ok(!texts.includes("GPU power"));
  const axes = texts.filter((text) => text === "[Time]");
  assert.equal(axes.length, 1 + (await page.locator(".panel[open]").count()));
});

test("the image has the notes and every lane", async (context) => {
  const run = new Recording();
  run.set(0, LOAD, 20);
  for (let pid = 100; pid < 132; pid++) {
    run.process(0, pid, "worker", { root: pid === 100 });
  }
  run.set(100, LOAD, 30);
  const page = await open(context, [], saved("lanes", run));
  const texts = (await savedTexts(page)).map(({ text }) => text);
  assert.equal(new Set(texts.filter((text) => /^worker \(\d+\)$/.test(text))).size, 32);
  assert.ok(texts.includes(await page.textContent("#notes .note")));
});

test("in the image each throttling label is beside its lane", async (context) => {
  const written = await savedTexts(await open(context, [], throttledNode()));
  const top = written.find(({ text }) => text === "[GPU throttling]").y;
  const labels = written.filter(({ text }) => /^GPU \d (power|thermal)$/.test(text));
  // A lane is 18 pixels high, and its bar lies from 10 to 22 pixels below the first one's top.
  assert.deepEqual(
    labels.map(({ y }) => y - top),
    Array.from({ length: 16 }, (_, lane) => 16 + lane * 18),
  );
});
