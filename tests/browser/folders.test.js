// The page of a folder, whose files come and go.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { assertRange, drag, hover, isSeen, loaded, open, visit } from "./reader.js";
import { LOAD, folder, serve, warning } from "./recordings.js";
import { MIB, ORIGIN, Recording } from "./support.js";

/** One recorder's files of 1000 s each. The load is 10 in the first, 20 in the second, and so on. */
function rotatedFiles(count) {
  const path = mkdtempSync(`${folder}/rotated-`);
  for (let file = 0; file < count; file++) {
    const start = file * 1000;
    const run = new Recording(null, { reason: file ? "rotation" : "start", t: start * 1e4 });
    run.set(start, LOAD, (file + 1) * 10);
    run.add("event", start + 500, warning(`Event in file ${file}.`));
    run.set(start + 999, LOAD, (file + 1) * 10);
    run.add("end", start + 1000, file + 1 < count ? { continued: true } : { status: null });
    writeFileSync(`${path}/${file}.gpuwho`, run.take());
  }
  return path;
}

test("a folder's address shows the same time after its oldest file has gone", async (context) => {
  const path = rotatedFiles(4);
  const { address } = await serve(context, path);
  const first = await loaded(await visit(context, address));
  await first.click(".event:has-text('file 1')");
  await first.waitForURL(/#from=2026-12-25T03:24:00.000Z&to=2026-12-25T03:26:00.000Z.*event=/);
  const link = first.url();
  rmSync(`${path}/0.gpuwho`);
  await first.waitForSelector("#notes :text('began before this')");

  const second = await loaded(await visit(context, link));
  await assertRange(second, [440, 560]);
  assert.match(await hover(second, "#panel-gpu-load", 480), /20%$/);
  assert.match(await second.textContent(".event[aria-current=true]"), /file 1/);
  assert.equal(await second.isVisible("#missed"), false);

  rmSync(`${path}/1.gpuwho`);
  await second.waitForSelector("#missed");
  const third = await loaded(await visit(context, link));
  assert.ok(await isSeen(third, "#missed"));
  await drag(third, 100, 300);
  await assertRange(third, [100, 300], 3);
  assert.equal(await third.isVisible("#missed"), false);

  const zoned = "#from=2026-12-25T04:40:00+01:00&to=2026-12-25T03:45:00+00:00";
  await assertRange(await loaded(await visit(context, address + zoned)), [400, 700]);
  const inSeconds = await loaded(await visit(context, `${address}#from=1200&to=1300`));
  assert.match(await hover(inSeconds, "#panel-gpu-load", 1250), /40%$/);
});

test("fourteen runs get one note, and their sums are not called one run's", async (context) => {
  for (const [command, note] of [
    ["train", /^These are 14 runs together: .* Breaks of 10m50s in all/],
    [null, /^13 breaks of 10m50s in all/],
  ]) {
    const path = mkdtempSync(`${folder}/runs-`);
    for (let count = 0; count < 14; count++) {
      const run = new Recording(command, { origin: ORIGIN + count * 60, tree: command !== null });
      run.process(0, 100 + count, "train", { root: true, recorded: command !== null });
      run.set(0, { metric: "process-rss", pid: 100 + count }, MIB);
      run.set(0, { ...LOAD, gpu: "0000:01:00.0" }, 50);
      run.add("end", 10, { status: command && 0 });
      writeFileSync(`${path}/${count}.gpuwho`, run.take());
    }
    const page = await open(context, [], path);
    const notes = await page.locator("#notes .note").allTextContents();
    assert.equal(notes.length, 1, notes.join("\n"));
    assert.match(notes[0], note);
    const sums = await page.locator("#table-run summary").allTextContents();
    assert.deepEqual(sums, command ? ["These 14 runs together"] : []);
  }
});
