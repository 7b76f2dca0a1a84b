// What the page says of a figure, a name or an owner can be passed on unchecked.

import assert from "node:assert/strict";
import { test } from "node:test";
import { entry, hover, isSeen, open, range, shownIn, textsOn, writtenOn } from "./reader.js";
import { LOAD, saved, spikeAmongWorkers, warning } from "./recordings.js";
import { MIB, Recording, SAMPLE } from "./support.js";

const rss = (pid) => ({ metric: "process-rss", pid });
const toggle = (page, panel, text) => entry(page, panel, text).locator(".toggle").click();

test("the recorded command comes first, and others are marked", async (context) => {
  const run = new Recording("mine", { tree: true, holders: true });
  for (let pid = 10; pid < 22; pid++) {
    run.process(0, pid, "theirs", { root: true, recorded: false, start: -1e6, parent: 1 });
    run.set(0, rss(pid), 9000 * MIB);
  }
  run.process(1, 100, "mine", { root: true, recorded: true, parent: 1 });
  run.set(1, rss(100), 5 * MIB);
  run.add("end", 100, { status: 0 });
  const page = await open(context, [], saved("neighbours", run));
  const first = ["mine (100)", "theirs (10, other)"];
  assert.deepEqual((await shownIn(page, "process-rss")).slice(0, 2), first);
  const lanes = (await writtenOn(page, "#processes")).sort((a, b) => a.y - b.y);
  assert.deepEqual([lanes[0].text, lanes[1].text], first);
  assert.match(await hover(page, "#processes", 50, 8), /Kind\s+root/);
  assert.match(await hover(page, "#processes", 50, 24), /Kind\s+not part of this run/);
});

test("a GPU alone shows its processes, and a second click undoes an addition", async (context) => {
  const run = new Recording(null, { holders: true });
  for (let gpu = 0; gpu < 8; gpu++) {
    const address = `0000:0${gpu}:00.0`;
    run.set(0, { ...LOAD, label: `GPU ${gpu}`, gpu: address }, 50);
    for (const pid of gpu === 7 ? [] : [100 + gpu, 200 + gpu]) {
      run.process(0, pid, "rank");
      run.set(0, rss(pid), pid * MIB);
      run.set(0, { metric: "holder-memory", pid, gpu: address }, MIB);
    }
  }
  run.add("end", 100, { status: null });
  const page = await open(context, [], saved("holders", run));
  const ofGpu3 = ["rank (203)", "rank (103)"];
  await entry(page, "gpu-load", "GPU 3").getByText("only").click();
  assert.deepEqual(await shownIn(page, "process-rss"), ofGpu3);
  const before = new URL(page.url()).hash.replace(/&at=.*/, "");
  for (const [panel, name] of [
    ["gpu-load", "GPU 5"],
    ["process-rss", "(206)"],
  ]) {
    await toggle(page, panel, name);
    assert.ok((await shownIn(page, "process-rss")).length > 2);
    await toggle(page, panel, name);
    assert.deepEqual(await shownIn(page, "process-rss"), ofGpu3);
    assert.equal(new URL(page.url()).hash.replace(/&at=.*/, ""), before);
  }
  await entry(page, "gpu-load", "GPU 7").getByText("only").click();
  assert.deepEqual(await shownIn(page, "process-rss"), []);
});

test("a hidden grey series is counted in the legend", async (context) => {
  const page = await open(context, [], spikeAmongWorkers());
  await entry(page, "process-rss", "more").getByText("list").click();
  await page.click("#picker .toggle:has-text('(112)')");
  assert.equal((await shownIn(page, "process-rss")).at(-1), "+15 more, 1 hidden");
});

test("short, flat processes are no spikes, and push no larger one out", async (context) => {
  const run = new Recording();
  for (let pid = 101; pid <= 112; pid++) {
    run.process(0, pid, "worker");
    run.set(0, rss(pid), (200 + pid) * MIB);
  }
  for (let pid = 200; pid < 240; pid++) {
    run.process(pid, pid, "brief");
    run.set(pid, rss(pid), 200 * MIB);
    run.set(pid + 1, rss(pid), null);
  }
  run.add("end", 1000, { status: 0 });
  const page = await open(context, [], saved("flat", run));
  assert.doesNotMatch(await page.innerText("#panel-process-rss .side"), /brief|spike|↑/);
});

test("a fall of one second in eight hours is in the tooltip", async (context) => {
  const run = new Recording();
  for (let time = 0; time < 28800; time += 10) {
    run.set(time, LOAD, time % 20 ? 85 : 99);
    if (time === 14400) {
      run.set(time + 3, LOAD, 0);
      run.set(time + 4, LOAD, 85);
    }
  }
  run.add("end", 28800, { status: 0 });
  const page = await open(context, [], saved("fall", run));
  assert.match(await hover(page, "#panel-gpu-load", 14417), /\n85% \(down to 0%, up to 99%\)$/);
});

test("zooming in closes in on the chosen event", async (context) => {
  const run = new Recording();
  run.set(0, LOAD, 20);
  run.add("event", 4, warning("It is hot."));
  run.add("end", 100, { status: 0 });
  const page = await open(context, [], saved("early", run));
  await page.click(".event");
  for (let presses = 0; presses < 5; presses++) {
    await page.keyboard.press("+");
  }
  const [start, end] = await range(page);
  assert.ok(start < 4 && 4 < end && end - start < 1, `${start} to ${end}`);
});

test("a shell that ends in exec has the name that it had longest", async (context) => {
  const run = new Recording("bash");
  run.process(0, 100, "bash", { root: true, parent: 1 });
  run.set(0, rss(100), MIB);
  run.process(95, 100, "sleep", { root: true, parent: 1, start: 0 });
  run.add("end", 100, { status: 0 });
  const page = await open(context, [], saved("exec", run));
  assert.deepEqual(await shownIn(page, "process-rss"), ["bash (100)"]);
  assert.match(await hover(page, "#processes", 50, 8), /^bash \(100\)\s+Other names\s+sleep/);
});

test("regions keep their lengths after the samples, and a missing end is told", async (context) => {
  const run = new Recording();
  run.set(0, LOAD, 20);
  run.mark(10, "begin", "open");
  run.add("end", 100, { status: null });
  run.mark(110, "begin", "late");
  run.mark(117, "end", "late");
  const page = await open(context, [], saved("regions", run));
  assert.ok((await textsOn(page, "#regions")).includes("open (no end)"));
  assert.doesNotMatch(await hover(page, "#regions", 50, 8), /End|Length/);
  assert.match(await page.innerText("#table-marks"), /open.*1m30s, no end.*late.*7\.00 s/s);
});

test("a long mark's name is whole where there is room", async (context) => {
  const name = "saved the checkpoint of epoch 12 to the shared folder";
  const run = new Recording();
  run.set(0, LOAD, 20);
  run.mark(50, "event", name);
  run.add("end", 100, { status: 0 });
  assert.deepEqual(await textsOn(await open(context, [], saved("long", run)), "#flags"), [name]);
});

test("a laptop's first screen has a whole chart, and a tooltip covers one", async (context) => {
  const page = await open(context, [], SAMPLE, { viewport: { width: 1280, height: 800 } });
  assert.ok(await isSeen(page, "#panels > :first-child canvas"));
  const crowded = await open(context, [], spikeAmongWorkers());
  await hover(crowded, "#panel-process-rss", 300);
  const heightOf = async (box) => (await crowded.locator(box).boundingBox()).height;
  assert.ok((await heightOf("#tip")) < (await heightOf("#panel-process-rss")) * 1.5);
});

test("in the dark theme, dimmed lines stand out from the grid", async (context) => {
  const page = await open(context, ["--theme", "dark"], spikeAmongWorkers());
  await page.goto(`${page.url()}#pick=200-1&hide=process-cpu:none&at=panel-process-rss`);
  await hover(page, "#panel-process-rss", 300);
  const dimmest = await page.locator("#panel-process-rss canvas").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(300, 0, 1, canvas.height);
    const sums = [...Array(canvas.height).keys()]
      .filter((row) => data[row * 4 + 3] === 255)
      .map((row) => data[row * 4] + data[row * 4 + 1] + data[row * 4 + 2]);
    const grid = 0x27 + 0x2d + 0x38;
    return Math.min(...sums.filter((sum) => sum !== grid)) - grid;
  });
  assert.ok(dimmest > 50 && dimmest < Infinity, String(dimmest));
});
