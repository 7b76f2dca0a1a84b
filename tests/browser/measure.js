// Prints, in milliseconds, how fast a page paints, pans and zooms: measure.js PAGE

import { pathToFileURL } from "node:url";
import { launch } from "./support.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 1000 } });
// A browser that has only just started is still busy with that.
await page.waitForTimeout(3000);
await page.goto(pathToFileURL(process.argv[2]).href, { waitUntil: "commit" });
const figures = await page.evaluate(async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.getElementById("loading")?.hidden) {
    await new Promise((done) => setTimeout(done, 20));
  }
  // The second frame begins when the first has been painted.
  await frame();
  await frame();
  const paint = performance.now();

  /** From one frame to the next, so the browser's own painting counts, and 16.7 is the least. */
  const press = async (keys) => {
    const lengths = [];
    for (const key of keys) {
      const [before, shown] = [performance.now(), document.getElementById("range").textContent];
      dispatchEvent(new KeyboardEvent("keydown", { key }));
      await frame();
      lengths.push(performance.now() - before);
      if (document.getElementById("range").textContent === shown) {
        throw new Error(`${key} did not move the view`);
      }
    }
    return lengths;
  };
  const mean = (lengths) => lengths.reduce((sum, length) => sum + length) / lengths.length;
  const zooms = await press([..."+-+-+-+-+"]);
  const pans = await press(
    Array.from({ length: 96 }, (_, step) => (step % 8 < 4 ? "ArrowRight" : "ArrowLeft")),
  );
  return { paint, zoom: mean(zooms), pan: mean(pans), slowPan: pans.sort((a, b) => a - b)[91] };
});
console.log(JSON.stringify(figures));
await browser.close();
