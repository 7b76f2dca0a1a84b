// From an event to the figures behind it, and the report's tables.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { assertRange, colourOf, entry, isSeen, loaded, open, rowsInked } from "./reader.js";
import { textsOn, visit } from "./reader.js";
import { LOAD, eightGpus, realBuild, saved, throttledNode, warning } from "./recordings.js";
import { GPUWHO, Recording, SAMPLE } from "./support.js";

const MEMORY = "#panel-process-gpu-memory";

test("a click on an event shows its panel, with its process standing out", async (context) => {
  const page = await open(context, [], SAMPLE);
  const train = entry(page, "process-gpu-memory", "train.py");
  const colour = await colourOf(train);
  const usual = await rowsInked(page, MEMORY, 30, colour);
  await train.locator(".toggle").click();
  await page.click(`${MEMORY} summary b`);
  await page.click(".event:has-text('GPU 0 is filling up')");
  for (const shown of [page, await loaded(await visit(context, page.url()))]) {
    assert.ok(await isSeen(shown, MEMORY));
    await assertRange(shown, [54, 84]);
    assert.match(await shown.innerText(`${MEMORY} .note`), /likely: GPU 0 is filling up/);
    assert.match(await shown.innerText(`${MEMORY} .picked`), /train.py\s+\(48211\)/);
    assert.ok((await rowsInked(shown, MEMORY, 56, colour)) > usual);
  }
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(".picked, .panel .note:visible").count(), 0);
});

test("the note of an event stays clear of the legend's heading", async (context) => {
  const page = await open(context, [], SAMPLE, { viewport: { width: 900, height: 800 } });
  await page.click(".event:has-text('GPU 0 is filling up')");
  const note = await page.locator(`${MEMORY} .note`).boundingBox();
  const heading = await page.locator(`${MEMORY} .criterion`).boundingBox();
  assert.ok(note.x + note.width <= heading.x || note.y + note.height <= heading.y);
});

test("Back returns from the evidence to the list", async (context) => {
  const page = await open(context, [], SAMPLE);
  await page.click(".event:has-text('evicted')");
  assert.match(await page.innerText(`${MEMORY} .picked`), /gnome-shell/);
  await page.goBack();
  await assertRange(page, [0, 85.7]);
  assert.ok(await isSeen(page, "#story"));
});

test("an event of one of eight GPUs picks that one", async (context) => {
  const page = await open(context, [], throttledNode());
  await page.click(".event");
  assert.ok(await isSeen(page, "#panel-gpu-throttle"));
  const picked = await page.locator(".picked .name").allTextContents();
  assert.deepEqual(picked, ["GPU 7", "GPU 7 power", "GPU 7 thermal"]);
});

test("the list shows the sample's events, or says how many are out of sight", async (context) => {
  const page = await open(context, [], SAMPLE);
  assert.ok(await isSeen(page, ".event:nth-child(8)"));
  assert.equal(await page.textContent("#events-beyond"), "");
  await page.setViewportSize({ width: 1280, height: 400 });
  await page.waitForSelector("#events-beyond:text('more below')");
  assert.match(await page.textContent("#events-beyond"), /^↓ [3-5] more below$/);
  await page.locator("#events").evaluate((list) => list.scrollBy(0, 999));
  await page.waitForSelector("#events-beyond:text('more above')");
  assert.match(await page.textContent("#events-beyond"), /^↑ [3-5] more above$/);
});

test("of many events, the warnings and the latest are listed first", async (context) => {
  const run = new Recording();
  run.set(0, LOAD, 20);
  run.add("event", 1, warning("An early warning."));
  for (let second = 2; second <= 700; second++) {
    run.add("event", second, warning(`Remark ${second}.`, { severity: "info", code: "attach" }));
  }
  run.add("end", 701, { status: 0 });
  const page = await open(context, [], saved("many", run));
  const listed = () => page.locator(".event span").allTextContents();
  const first = await listed();
  assert.deepEqual(first.slice(0, 2), ["An early warning.", "Remark 202."]);
  assert.equal(first.at(-1), "Remark 700.");
  await page.click("text=200 earlier ones are left out");
  assert.equal((await listed()).length, 700);
  await page.click("text=only 1 warning");
  assert.deepEqual(await listed(), ["An early warning."]);
});

test("regions beyond three lanes are counted, and can be shown", async (context) => {
  const run = new Recording();
  run.set(0, LOAD, 20);
  [1, 2, 3, 4, 5].forEach((depth) => run.mark(depth, "begin", `level ${depth}`));
  [5, 4, 3, 2, 1].forEach((depth) => run.mark(100 - depth, "end", `level ${depth}`));
  run.add("end", 100, { status: 0 });
  const page = await open(context, [], saved("nested", run));
  assert.deepEqual(await textsOn(page, "#regions"), ["level 1", "level 2", "level 3"]);
  await page.click("#regions-more:text('lanes 1–3 of 5')");
  assert.equal((await textsOn(page, "#regions")).at(-1), "level 5");
});

/** Every row that the text report prints under these titles is a row of the page's table. */
async function assertTablesOfReport(context, recording, flags, titles) {
  const page = await open(context, flags, recording);
  const words = ["report", recording, "--all", "--width", "300", "--by", flags[1] ?? "user"];
  const sections = execFileSync(GPUWHO, words, { encoding: "utf8" }).split("\n\n");
  const tidy = (text) => text.trim().replace(/\s+/g, " ");
  for (const title of titles) {
    const printed = sections.find((section) => section.startsWith(title)).split("\n");
    const table = page.locator("#tables details", { hasText: title });
    const shown = await table.locator("tr, p").allInnerTexts();
    assert.ok(shown.length > 1, title);
    assert.deepEqual(shown.slice(0, 15).map(tidy), printed.slice(1, 16).map(tidy));
  }
}

test("the page has the text report's tables", async (context) => {
  const titles = ["Usage by user", "Top processes", "Marks", "Peaks and totals"];
  await assertTablesOfReport(context, SAMPLE, [], titles);
  await assertTablesOfReport(context, realBuild(), [], ["This run", "Top processes"]);
  await assertTablesOfReport(context, await eightGpus(), ["--by", "job"], ["Usage by job"]);
});

test("a click on a stuck stretch shows the stacks and the culprit", async (context) => {
  const run = new Recording();
  const gpu = { gpu: "0000:03:00.0", label: "GPU 0" };
  run.set(0, { ...LOAD, ...gpu }, 100);
  for (const pid of [100, 101]) {
    run.process(0, pid, `rank${pid}`);
    run.set(0, { metric: "process-cpu", pid }, pid - 50);
  }
  run.set(0, { metric: "progress", ...gpu, variant: "working" }, 1);
  run.set(40, { metric: "progress", ...gpu, variant: "working" }, 0);
  run.set(40, { metric: "progress", ...gpu, variant: "stuck" }, 1);
  const evidence = ["rank 1: load_shard <b>data.py:88"];
  run.add("event", 35, warning("It hangs.", { code: "stuck", gpu: gpu.gpu, pid: 101, evidence }));
  run.add("end", 100, { status: 0 });
  const page = await open(context, [], saved("stuck", run));
  assert.match((await textsOn(page, "#verdicts")).join(), /working.*stuck/);
  const box = await page.locator("#verdicts canvas").boundingBox();
  await page.mouse.click(box.x + box.width * 0.7, box.y + 8);
  assert.match(await page.innerText("#panel-process-cpu .note"), /load_shard <b>data.py:88/);
  assert.match(await page.innerText("#panel-process-cpu .picked"), /rank101/);
});
