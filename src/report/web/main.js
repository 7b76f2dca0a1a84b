// Starts the page: from the data in the file, or by following the server that sent it.

import { parseAddress } from "./address.js";
import { Board } from "./board.js";
import { choose } from "./choices.js";
import { byId, setText } from "./dom.js";
import { choosePinned, watchPinned } from "./layout.js";
import { Follower } from "./live.js";
import { startNavigation } from "./navigation.js";
import { picker } from "./picker.js";
import { Pointer } from "./pointer.js";
import { openRun } from "./run.js";
import { connectButtons, connectFolds, connectKeys, followTheme } from "./toolbar.js";
/** @import { Options, Run } from "./run.js" */

/** @type {Options} */
const options = JSON.parse(byId("options").textContent);
// The overlay that is shown while the page loads has the address's theme already.
choose(parseAddress(location.hash).choices);
followTheme(options);
choosePinned();
const board = new Board(options);
let loadingStep = "Loading";
const loadingTimer = setInterval(() => tellLoading(loadingStep), 100);

/** @type {(step: string) => void} */
function tellLoading(step) {
  loadingStep = step;
  setText(byId("loading-text"), `${step} · ${(performance.now() / 1000).toFixed(1)} s`);
}

/** @type {(run: Run, isLive: boolean) => void} */
function present(run, isLive) {
  const isFirst = !board.run;
  byId("follow").hidden = !isLive;
  board.take(run, isLive);
  if (isFirst) {
    connectControls();
    startNavigation(options.isLive, run.isOfFolder);
    clearInterval(loadingTimer);
    byId("loading").hidden = true;
  }
}

function connectControls() {
  connectButtons(board);
  connectFolds();
  connectKeys();
  new Pointer(board).connect();
  picker.followChoices();
  watchPinned();
}

function load() {
  const run = openRun(JSON.parse(byId("data").textContent));
  byId("data").remove();
  tellLoading(`Drawing ${new Set(run.series.map((series) => series.panel)).size} panels`);
  setTimeout(() => present(run, false));
}

addEventListener("DOMContentLoaded", () => {
  if (options.isLive) {
    new Follower(present, tellLoading).start();
  } else {
    load();
  }
});
