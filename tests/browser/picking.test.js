// Finding one series among many, and seeing it well.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BLUE, colourOf, drag, entry, hover, loaded, open, rowsInked } from "./reader.js";
import { shownIn, textsOn } from "./reader.js";
import { LOAD, eightGpus, saved, spikeAmongWorkers, throttledNode } from "./recordings.js";
import { MIB, Recording } from "./support.js";

const RSS = "#panel-process-rss";

test("a spike among larger workers is named, and each row has its value", async (context) => {
  const page = await open(context, [], spikeAmongWorkers());
  const values = await page.locator(`${RSS} .value`).allTextContents();
  assert.deepEqual(values.slice(7), ["317 MiB", "316 MiB", "↑ 210 MiB", ""]);
  assert.equal((await shownIn(page, "process-rss"))[9], "child (200)");
  const colour = await colourOf(entry(page, "process-rss", "child"));
  assert.ok((await rowsInked(page, RSS, 500.5, colour)) > 0);
  assert.equal(await page.textContent("#panel-process-cpu .value"), "16:30");
});

test("brief processes are told apart by their time busy", async (context) => {
  const run = new Recording();
  [0.4, 1.9, 25, 300].forEach((load, count) => {
    run.process(0, 101 + count, "cc1");
    run.set(0, { metric: "process-cpu", pid: 101 + count }, load);
  });
  run.add("end", 1, { status: 0 });
  const page = await open(context, [], saved("brief", run));
  const values = await page.locator("#panel-process-cpu .value").allTextContents();
  assert.deepEqual(values, ["3.0 s", "0.25 s", "0.019 s", "0.004 s"]);
});

test("one click shows a process alone in every panel, and one brings all back", async (context) => {
  const page = await open(context, [], spikeAmongWorkers());
  await entry(page, "process-cpu", "(101)").getByText("only").click();
  for (let visits = 0; visits < 2; visits++) {
    assert.deepEqual(await shownIn(page, "process-cpu"), ["worker (101)"]);
    assert.deepEqual(await shownIn(page, "process-rss"), ["worker (101)"]);
    assert.deepEqual(await shownIn(page, "gpu-load"), ["GPU 0"]);
    assert.match(await hover(page, RSS, 300), /^[^\n]*\nworker \(101\)\n301 MiB$/);
    await page.reload();
    await loaded(page);
  }
  await entry(page, "process-rss", "(101)").getByText("all").click();
  assert.equal((await shownIn(page, "process-cpu")).length, 11);
});

test("a process that no legend names is found in the list", async (context) => {
  const page = await open(context, [], spikeAmongWorkers());
  assert.equal(await page.locator(".entry:has-text('(112)')").count(), 0);
  await entry(page, "process-rss", "+15 more").getByText("list").click();
  assert.equal(await page.locator("#picker .entry").count(), 25);
  // These are keys of the page too, and must only be typed.
  await page.keyboard.type("r (112");
  assert.match(await page.innerText("#picker-rows"), /^worker\s+\(112\)\s+312 MiB\s+only$/);
  await page.click("#picker .link");
  assert.equal(await page.isVisible("#picker"), false);
  assert.deepEqual(await shownIn(page, "process-cpu"), ["worker (112)"]);
  const colour = await colourOf(entry(page, "process-rss", "(112)"));
  assert.ok((await rowsInked(page, RSS, 300, colour)) > 0);
});

test("hidden series leave the tooltip", async (context) => {
  const page = await open(context, [], spikeAmongWorkers());
  assert.match(await hover(page, RSS, 300), /\(123\).*and 14 lower/s);
  await entry(page, "process-rss", "(123)").locator(".toggle").click();
  await entry(page, "process-rss", "more").locator(".toggle").click();
  const tip = await hover(page, RSS, 300);
  assert.equal(tip.match(/MiB/g).length, 8);
  assert.doesNotMatch(tip, /\(123\)|lower/);
});

test("a long name is cut, and its PID is not", async (context) => {
  const page = await open(context, [], spikeAmongWorkers());
  const row = entry(page, "process-rss", "a_very_long");
  const suffix = await row.locator(".suffix").boundingBox();
  assert.ok(suffix.width > 25);
  assert.ok(suffix.x + suffix.width <= (await row.locator(".value").boundingBox()).x + 1);
  await page.click("#processes-more");
  assert.match((await textsOn(page, "#processes")).join("\n"), /^a_very_long.*… \(124\)$/m);
});

test("every GPU's throttling has a lane", async (context) => {
  const page = await open(context, [], throttledNode());
  assert.equal((await shownIn(page, "gpu-throttle")).length, 16);
  assert.equal(await page.locator("#panel-gpu-throttle .value").last().textContent(), "30.0 s");
  for (const gpu of [0, 5, 6, 7]) {
    const colour = await colourOf(entry(page, "gpu-load", `GPU ${gpu}`));
    assert.equal(await rowsInked(page, "#panel-gpu-throttle", 85, colour), 24);
  }
});

test("one of eight GPUs is shown alone in every panel of GPUs", async (context) => {
  const page = await open(context, [], await eightGpus());
  const swatches = page.locator("#panel-gpu-load .swatch");
  const colours = await swatches.evaluateAll((all) => all.map(({ style }) => style.background));
  assert.equal(new Set(colours).size, 8);
  await entry(page, "gpu-load", "GPU 3").getByText("only").click();
  assert.deepEqual(await shownIn(page, "gpu-power"), ["GPU 3"]);
  assert.match(await hover(page, "#panel-gpu-power", 1), /^[^\n]*\nGPU 3\n130 W$/);
  assert.equal((await shownIn(page, "process-gpu-memory")).length, 1);
});

test("the scale is made for what is in view, and a distant ceiling is a label", async (context) => {
  const run = new Recording();
  const rss = { metric: "process-rss", pid: 100, ceiling: 23 * 1024 * MIB };
  run.process(0, 100, "train", { root: true });
  run.set(0, LOAD, 2);
  run.set(0, rss, 10 * MIB);
  run.set(200, rss, 500 * MIB);
  run.set(201, rss, 10 * MIB);
  run.set(800, rss, 20 * 1024 * MIB);
  run.add("end", 1000, { status: 0 });
  const page = await open(context, [], saved("scale", run));
  assert.ok((await rowsInked(page, RSS, 200, BLUE)) < 10);
  assert.equal((await textsOn(page, RSS)).at(-1), "23 GiB");
  await drag(page, 100, 400);
  assert.ok((await rowsInked(page, RSS, 200, BLUE)) > 110);
  assert.equal((await textsOn(page, RSS)).at(-1), "↑ 23 GiB");
  assert.equal((await textsOn(page, "#panel-gpu-load")).at(-1), "100%");
  await page.click("#fit");
  assert.equal((await textsOn(page, "#panel-gpu-load")).at(-1), "↑ 100%");
});
