// A page that follows a growing recording.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { assertRange, drag, hover, isSeen, loaded, open, painted, range } from "./reader.js";
import { visit } from "./reader.js";
import { LOAD, folder, serve, warning } from "./recordings.js";
import { GPUWHO, MIB, Recording } from "./support.js";

const FAILED_REQUESTS = /^Failed to load resource/;
let recordings = 0;

/** Serves 100 s of one process. The file counts as being written, however slow the test is. */
async function follow(context, settings = {}) {
  const path = `${folder}/live-${++recordings}`;
  const run = new Recording();
  run.process(0, 100, "first", { root: true });
  run.set(0, { metric: "process-rss", pid: 100 }, 100 * MIB);
  run.set(0, { metric: "process-io", pid: 100, variant: "read" }, MIB);
  [0, 10, 20, 30, 90, 100].forEach((time) => run.set(time, LOAD, time));
  run.confirm(100);
  writeFileSync(path, run.take());
  const touch = setInterval(() => utimesSync(path, new Date(), new Date()), 500);
  context.after(() => clearInterval(touch));
  const server = await serve(context, path);
  const page = await visit(context, server.address, { expected: FAILED_REQUESTS, ...settings });
  await loaded(page);
  /** Writes what was added to the run, and waits until the page has it. */
  const grow = async (seconds) => {
    const before = await page.textContent("#subtitle");
    run.set(seconds, LOAD, seconds % 97);
    run.confirm(seconds);
    appendFileSync(path, run.take());
    await page.waitForSelector(`#subtitle:not(:text-is("${before}"))`);
  };
  return { page, run, server, path, grow };
}

function startLargeProcess(run, seconds) {
  run.process(seconds, 101, "newcomer");
  run.set(seconds, { metric: "process-rss", pid: 101 }, 9000 * MIB);
  run.set(seconds, { metric: "process-cpu", pid: 101 }, 100);
  run.set(seconds, { metric: "process-io", pid: 101, variant: "read" }, 50 * MIB);
  run.mark(seconds, "begin", "epoch");
}

/** The range, and the place and pixels of every chart in the window. */
async function sight(page) {
  await painted(page);
  return page.evaluate(() => [
    document.getElementById("range").textContent,
    ...[...document.querySelectorAll("canvas")].flatMap((canvas) => {
      const { top, height } = canvas.getBoundingClientRect();
      return height && top > 0 && top < innerHeight ? [top, canvas.toDataURL()] : [];
    }),
  ]);
}

test("a served page waits for its file", async (context) => {
  const page = await visit(context, (await serve(context, `${folder}/later`)).address, {
    expected: FAILED_REQUESTS,
  });
  await page.waitForSelector("#loading :text('Waiting for')");
  const run = new Recording();
  run.set(0, LOAD, 20);
  run.add("end", 100, { status: 0 });
  writeFileSync(`${folder}/later`, run.take());
  await page.waitForSelector("#live:text('Ended')");
  await assertRange(page, [0, 102]);
});

test("it grows with the file, tables too, and keeps what is hidden", async (context) => {
  const { page, run, grow } = await follow(context);
  await page.click("#panel-process-io .toggle");
  startLargeProcess(run, 101);
  await grow(110);
  await assertRange(page, [0, 112.2]);
  assert.match(
    await hover(page, "#panel-process-io-total", 105.5),
    /newcomer \(101\) read\s+22\d[.\d]* MiB\s+first \(100\) read\s+105[.\d]* MiB/,
  );
  assert.match(await hover(page, "#panel-gpu-load", 15), /10%$/);
  assert.equal(await page.textContent("#panel-process-io [aria-pressed=false]"), "first (100)");
  await page.locator("#tables").scrollIntoViewIfNeeded();
  await grow(111);
  await grow(112);
  assert.match(await page.innerText("#tables"), /newcomer.*epoch/s);
});

test("a poll has the tables only if it asks for them", async (context) => {
  const { server, grow } = await follow(context);
  const ask = async (query) => (await fetch(`${server.address}run.json${query}`)).json();
  const { revision, run } = await ask("");
  await grow(110);
  const keysOf = ({ tables }) => tables?.map(({ key }) => key);
  assert.ok(keysOf(run).includes("processes"));
  assert.equal(keysOf((await ask(`?after=${revision}`)).run), undefined);
  const asked = await ask(`?after=${revision}&tables`);
  assert.deepEqual([keysOf(asked.run), asked.run.processes], [keysOf(run), []]);
});

test("the past holds still as a large process starts, until Follow", async (context) => {
  const { page, run, grow } = await follow(context);
  await drag(page, 20, 40);
  const before = await sight(page);
  startLargeProcess(run, 101);
  run.add("event", 102, warning("It is hot."));
  await grow(300);
  assert.ok(before.length > 8);
  assert.deepEqual(await sight(page), before);
  assert.equal(await page.getAttribute("#follow", "aria-pressed"), "false");
  await page.click("#follow");
  await assertRange(page, [280.4, 300.4]);
  assert.match(await hover(page, "#panel-process-rss", 290), /newcomer/);
  await grow(310);
  await assertRange(page, [290.4, 310.4]);
});

test("an event that has just appeared holds still once it is clicked", async (context) => {
  const { page, run, grow } = await follow(context);
  run.add("event", 104, warning("It is starved.", { code: "starved" }));
  await grow(105);
  await page.click(".event");
  const before = await sight(page);
  assert.ok((await range(page))[1] > 105);
  startLargeProcess(run, 105.5);
  await grow(120);
  assert.deepEqual(await sight(page), before);
});

test("new events come into sight or are announced, and take no focus", async (context) => {
  const { page, run, grow } = await follow(context, { viewport: { width: 1280, height: 800 } });
  const add = (second) => run.add("event", second, warning(`Event ${second}.`));
  [101, 102].forEach(add);
  await grow(103);
  await page.focus(".event:has-text('Event 102')");
  [104, 105, 106, 107, 108, 109, 110, 111, 112, 113].forEach(add);
  await grow(114);
  assert.match(await page.textContent(":focus"), /Event 102/);
  assert.ok(await isSeen(page, ".event:has-text('Event 113')"));
  assert.equal(await page.isVisible("#new-events"), false);

  await page.locator("#panel-process-io").evaluate((panel) => panel.scrollIntoView());
  add(115);
  await grow(116);
  await page.click("#new-events:text('1 new event')");
  assert.ok(await isSeen(page, ".event:has-text('Event 115')"));
  await page.waitForSelector("#new-events", { state: "hidden" });
});

test("a frozen, lost or foreign server is told plainly, until it is back", async (context) => {
  const { page, server, path, grow } = await follow(context);
  const told = async (words) => {
    await page.waitForSelector(`#trouble:has-text("${words}")`);
    assert.ok(await isSeen(page, "#trouble"));
    assert.equal(await page.textContent("#live"), "Not updating");
  };
  server.signal("SIGSTOP");
  await told("does not answer. Last update:");
  server.signal("SIGCONT");
  await page.route(/run\.json/, (route) => route.fulfill({ body: "<html>" }));
  await told("is not gpuwho's");
  await page.unrouteAll();
  await server.stop();
  await told("cannot be reached");
  await serve(context, path, new URL(server.address).port);
  await grow(110);
  await page.waitForSelector("#live:text('Live')");
  assert.equal(await page.isVisible("#trouble"), false);
});

test("a server that is lost before the first data is told over the spinner", async (context) => {
  const server = await serve(context, `${folder}/never`);
  const page = await visit(context, server.address, { expected: FAILED_REQUESTS });
  await page.waitForSelector("#loading :text('Waiting for')");
  await server.stop();
  await page.waitForSelector("#trouble:has-text('cannot be reached')");
  assert.ok(await isSeen(page, "#trouble"));
});

test("a recording that stands still, is killed or is removed is not live", async (context) => {
  const path = `${folder}/real`;
  const words = ["record", "--no-probe", "--pid", String(process.pid), "-o", path];
  const recorder = spawn(GPUWHO, words, { detached: true });
  const ended = once(recorder, "close");
  const signal = (name) => recorder.signalCode || process.kill(-recorder.pid, name);
  context.after(() => signal("SIGKILL"));
  const { address } = await serve(context, path);
  const page = await visit(context, address, { expected: FAILED_REQUESTS });
  await page.waitForSelector("#live:text('Live')");
  signal("SIGSTOP");
  await page.waitForSelector("#live:text('Stalled')");
  signal("SIGKILL");
  await ended;
  await page.waitForSelector("#live:text('Broken off')");
  assert.equal(await page.isVisible("#follow"), false);
  rmSync(path);
  await page.waitForSelector("#trouble:has-text('Waiting for')");
});

test("a page that is a file says nothing of being live", async (context) => {
  const page = await open(context);
  assert.equal(await page.textContent("#live"), "");
  assert.equal(await page.isVisible("#follow"), false);
});

test("a held view has the run's totals once that ends, and says so before", async (context) => {
  const { page, run, path, grow } = await follow(context);
  const caption = () => page.textContent("#panel-process-rss .criterion");
  await drag(page, 20, 40);
  run.set(105, { metric: "process-rss", pid: 100 }, 900 * MIB);
  await grow(110);
  assert.equal(await caption(), "peak until the view was held");
  run.add("end", 120, { status: 0 });
  appendFileSync(path, run.take());
  await page.waitForSelector("#live:text('Ended')");
  assert.equal(await caption(), "peak in the whole run");
  assert.equal(await page.textContent("#panel-process-rss .value"), "900 MiB");
  await assertRange(page, [20, 40]);
});

test("a held view stays as it is when the server is started again", async (context) => {
  const { page, run, server, path, grow } = await follow(context);
  await drag(page, 20, 40);
  await page.evaluate(() => scrollTo(0, 0));
  const before = await sight(page);
  await server.stop();
  await page.waitForSelector("#live:text('Not updating')");
  startLargeProcess(run, 101);
  const growth = grow(110);
  await serve(context, path, new URL(server.address).port);
  await growth;
  assert.deepEqual([await page.evaluate(() => scrollY), await sight(page)], [0, before]);
});

test("a killed recorder stays broken off while its script goes on marking", async (context) => {
  const path = `${folder}/marked`;
  const words = ["record", "--no-probe", "--pid", String(process.pid), "-o", path];
  const recorder = spawn(GPUWHO, words, { detached: true });
  const kill = () => recorder.signalCode || process.kill(-recorder.pid, "SIGKILL");
  context.after(kill);
  const { address } = await serve(context, path);
  const page = await visit(context, address, { expected: FAILED_REQUESTS });
  await page.waitForSelector("#live:text('Live')");
  kill();
  const env = { GPUWHO_RECORDING: path };
  const marking = setInterval(() => execFileSync(GPUWHO, ["mark", "step"], { env }), 700);
  context.after(() => clearInterval(marking));
  await page.waitForSelector("#live:text('Broken off')");
  for (let looks = 0; looks < 12; looks++) {
    await page.waitForTimeout(250);
    assert.equal(await page.textContent("#live"), "Broken off");
  }
});
