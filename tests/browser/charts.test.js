// The charts, and the keys and the mouse that move them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BLUE, assertRange, drag, hover, open, painted, picture, place } from "./reader.js";
import { rowsInked } from "./reader.js";
import { knownRun } from "./recordings.js";
import { HOSTILE, SAMPLE } from "./support.js";

test("recorded text stays text everywhere", async (context) => {
  const page = await open(context);
  assert.equal(await page.textContent("h1"), `${HOSTILE} on box`);
  assert.equal(await page.textContent("#panel-process-cpu .toggle"), `${HOSTILE} (100)`);
  for (const [chart, time, down] of [
    ["#panel-process-cpu", 50, 80],
    ["#processes", 50, 8],
    ["#regions", 250, 8],
    ["#flags", 600, 6],
  ]) {
    assert.ok((await hover(page, chart, time, down)).includes(HOSTILE), chart);
    assert.equal(await page.locator("img").count(), 0);
  }
});

test("the keys zoom, pan, reset and explain themselves", async (context) => {
  const page = await open(context);
  for (const [key, expected] of [
    ["+", [255, 765]],
    ["ArrowRight", [306, 816]],
    ["Shift+ArrowLeft", [51, 561]],
    ["Shift+ArrowLeft", [0, 510]],
    ["Alt+=", [0, 510]],
    ["r", [0, 1020]],
    ["=", [255, 765]],
    ["ArrowRight", [306, 816]],
    ["-", [0, 1020]],
    ["-", [0, 1020]],
    ["Shift+ArrowRight", [388, 1408]],
    ["0", [0, 1020]],
  ]) {
    await page.keyboard.press(key);
    await assertRange(page, expected);
  }
  await page.keyboard.press("?");
  assert.match(await page.innerText("#keys"), /Ctrl \+ wheel/);
  await page.keyboard.press("Escape");
  assert.equal(await page.isVisible("#keys"), false);
});

test("drag and ctrl-wheel zoom, the middle button pans, the wheel scrolls", async (context) => {
  const page = await open(context);
  await drag(page, 400, 600);
  await assertRange(page, [400, 600]);
  await drag(page, 550, 500, "middle");
  await assertRange(page, [450, 650]);
  await page.click("#pan");
  await drag(page, 500, 550);
  await assertRange(page, [400, 600]);
  await hover(page, "#panel-gpu-load", 450);
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -240);
  await page.keyboard.up("Control");
  await assertRange(page, [425, 525]);
  await page.mouse.wheel(0, 400);
  await page.waitForFunction(() => scrollY >= 400);
  await assertRange(page, [425, 525]);
  assert.equal((await page.locator("#deck").boundingBox()).y, 0);
});

test("a click on an event or a region zooms to it", async (context) => {
  const page = await open(context);
  await page.click(".event");
  await assertRange(page, [540, 660]);
  await page.click("#reset");
  await page.mouse.click(...(await place(page, "#flags", 600, 6)).at);
  await assertRange(page, [540, 660]);
  await page.click("#reset");
  await page.mouse.click(...(await place(page, "#regions", 250, 8)).at);
  await assertRange(page, [190, 310]);
});

for (const deviceScaleFactor of [1, 1.5]) {
  test(`a spike always shows and a gap is blank, at ${deviceScaleFactor}x`, async (context) => {
    const page = await open(context, [], knownRun(), { deviceScaleFactor });
    const line = await rowsInked(page, "#panel-gpu-load", 400, BLUE);
    assert.ok(line > 0 && line <= 3);
    assert.equal(await rowsInked(page, "#panel-gpu-load", 750, BLUE), 0);
    await drag(page, 100, 900);
    for (let zooms = 0; zooms < 7; zooms++) {
      assert.ok((await rowsInked(page, "#panel-gpu-load", 500, BLUE)) > 90);
      await page.keyboard.press("+");
    }
  });
}

test("a pan gives the pixels of a fresh drawing", async (context) => {
  const page = await open(context, [], SAMPLE);
  for (const key of ["+", "+", "ArrowLeft", "Shift+ArrowRight", "ArrowRight", "ArrowLeft"]) {
    await page.keyboard.press(key);
    await place(page, "#panel-process-cpu", 0);
  }
  const panned = await picture(page, "#panel-process-cpu");
  await page.click("#fit", { clickCount: 2 });
  assert.ok(panned === (await picture(page, "#panel-process-cpu")));
});

test("the tooltip tells values, totals, and what a process is", async (context) => {
  const page = await open(context);
  assert.match(await hover(page, "#panel-gpu-load", 400), /12-25 03:06:(39|40).*GPU 0\s+20%$/s);
  assert.match(await hover(page, "#panel-gpu-load", 750), /No readings/);
  assert.match(await hover(page, "#panel-process-rss", 118), /^([^]*? MiB){10}\nand 5 lower\s*$/);
  assert.match(await hover(page, "#panel-process-rss", 400), /^[^\n]*\n[^\n]*\n1500 MiB$/);
  assert.match(
    await hover(page, "#panel-disk-total", 400.5),
    /sda write\s+(399|400|401)[.\d]* MiB/,
  );
  assert.match(
    await hover(page, "#processes", 110, 24),
    /worker102 \(102\).*Parent\s+.*\(100\)\s+Kind\s+child/s,
  );
  await page.locator("#processes").evaluate((lanes) => lanes.scrollBy(0, 64));
  assert.match(await hover(page, "#processes", 115, 40), /worker107/);
  await page.locator("#processes").evaluate((lanes) => lanes.scrollBy(0, 999));
  assert.match(
    await hover(page, "#processes", 110, 8 * 16 + 8),
    /worker101 \(101\).*orphan.*Length\s+20.000 s/s,
  );
  assert.match(
    await page.innerText("footer"),
    /0\.30% of a core.*host\s+10 Hz\s+9999\s+2 MiB\s+2 KiB\/s/s,
  );
});

test("legends name ten, hide on a click, and agree on a process's colour", async (context) => {
  const page = await open(context, ["--fit-axis-to-data"]);
  const entries = page.locator("#panel-process-rss .toggle");
  assert.deepEqual((await entries.allTextContents()).slice(8), [
    "worker107 (107)",
    "worker106 (106)",
    "+5 more",
  ]);
  const colours = await page
    .locator(`.legend button[title$="(100)"] i`)
    .evaluateAll((all) => all.map((swatch) => swatch.style.background));
  assert.deepEqual(colours, Array(2).fill(`rgb(${BLUE.join(", ")})`));
  for (const [entry, time, colour] of [
    [entries.first(), 400, BLUE],
    [entries.last(), 102, [0xbc, 0xc2, 0xcb]],
  ]) {
    assert.ok((await rowsInked(page, "#panel-process-rss", time, colour)) > 0);
    await entry.click();
    assert.equal(await rowsInked(page, "#panel-process-rss", time, colour), 0);
  }
});

test("panels fold one by one and all at once, and come back up to date", async (context) => {
  const page = await open(context);
  await page.click("#panel-gpu-load summary");
  assert.deepEqual(
    [
      await page.isVisible("#panel-gpu-load canvas"),
      await page.isVisible("#panel-process-cpu canvas"),
    ],
    [false, true],
  );
  await page.press("#panel-disk summary", "Enter");
  assert.equal(await page.locator("details:not([open])").count(), 2);
  await page.keyboard.press("c");
  assert.equal(await page.locator("details[open]").count(), 0);
  await page.keyboard.press("+");
  await page.click("text=Unfold all");
  assert.ok(
    (await rowsInked(page, "#panel-gpu-load", 750, BLUE)) === 0 &&
      (await rowsInked(page, "#panel-gpu-load", 500, BLUE)) > 90,
  );
});

test("no two labels of the strips overlap, at any zoom", async (context) => {
  const page = await open(context);
  for (const [start, end] of [
    [1, 1000],
    [20, 400],
    [80, 160],
    [100, 120],
  ]) {
    await drag(page, start, end);
    await painted(page);
    for (const chart of ["#axis", "#flags", "#processes"]) {
      const written = await page.locator(`${chart} canvas`).evaluate((canvas) => canvas.written);
      assert.ok(written.length >= 2, chart);
      const collides = (a) =>
        written.some(
          (b) =>
            a !== b &&
            Math.abs(a.y - b.y) < 11 &&
            a.left < b.left + b.width &&
            b.left < a.left + a.width,
        );
      assert.deepEqual(written.filter(collides), []);
    }
  }
});

test("each of the visualizer's flags changes the page", async (context) => {
  const titles = async (page) => {
    await page.waitForSelector(".panel:last-child summary .dim:not(:empty)");
    const texts = await page.locator(".panel summary").allTextContents();
    return texts.map((text) => text.replace(/(peak|mean|total) in the whole run/, ""));
  };
  const plain = await open(context);
  assert.deepEqual((await titles(plain)).slice(2), [
    "Resident memory by processMiB · ceiling 64 GiB is off the scale",
    "Disk throughputKiB/s",
    "Disk throughput, cumulativeMiB",
  ]);
  const chosen = await open(context, [
    "--panels",
    "process-rss,gpu-load",
    "--fit-axis-to-data",
    "--unit-scale-factor",
    "1",
    "--theme",
    "dark",
  ]);
  assert.deepEqual(await titles(chosen), [
    "Resident memory by processGiB · ceiling 64 GiB is off the scale",
    "GPU load%",
  ]);
  const background = (page) => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.notEqual(await background(chosen), await background(plain));
  await chosen.click("#dark");
  assert.equal(await background(chosen), await background(plain));
  for (const flags of [
    ["--smooth-window-s", "10"],
    ["--display-hz", "0.033"],
  ]) {
    const inked = await rowsInked(await open(context, flags), "#panel-gpu-load", 500, BLUE);
    assert.ok(inked > 0 && inked <= 3, flags[0]);
  }
  const exits = async (flags) =>
    rowsInked(await open(context, flags, SAMPLE), "#panel-process-gpu-memory", 80.5, BLUE);
  assert.ok((await exits([])) > 15 && (await exits(["--no-exit-lines"])) <= 3);
});
