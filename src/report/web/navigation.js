// Keeps the address and the browser's history in step with the page, in both directions.

import { formatAddress, parseAddress } from "./address.js";
import { choiceListeners, choices, choose } from "./choices.js";
import { scrollToSection, topSection } from "./layout.js";
import { view } from "./view.js";
/** @import { AddressTime } from "./address.js" */

/** A pan or a scroll is written once it rests, since browsers limit changes of the address. */
const REST_MILLISECONDS = 250;
const BURST_MILLISECONDS = 120;
/** Times in the address are exact to this share of the stretch, which is far less than a pixel. */
const ADDRESS_PRECISION = 1e-5;

/** Whether the reader has done something since the address was written that Back should undo. */
let hasNewStep = false;
let restTimer = 0;
let movedAt = -Infinity;
let mayFollow = false;
/** A folder's start moves on, so only times on the clock keep their meaning. */
let writesClockTimes = false;

/** @type {(time: number) => AddressTime} */
function toAddress(time) {
  if (view.isWhole) {
    return undefined;
  }
  if (writesClockTimes) {
    return new Date(Math.round((view.unixStart + time) * 1000));
  }
  const decimals = Math.max(0, Math.ceil(-Math.log10(view.seconds * ADDRESS_PRECISION)));
  return Number(time.toFixed(decimals));
}

/** @type {(time: AddressTime) => number | undefined} */
function fromAddress(time) {
  return time instanceof Date ? time.getTime() / 1000 - view.unixStart : time;
}

function currentAddress() {
  return formatAddress({
    from: toAddress(view.start),
    to: toAddress(view.end),
    follows: mayFollow && view.follows && !view.isWhole,
    section: topSection(),
    choices,
  });
}

function writeAddress() {
  clearTimeout(restTimer);
  const address = currentAddress();
  const isNewStep = hasNewStep;
  hasNewStep = false;
  if (address === location.hash.slice(1)) {
    return;
  }
  const url = new URL(location.href);
  url.hash = address;
  try {
    if (isNewStep) {
      history.pushState(null, "", url);
    } else {
      history.replaceState(null, "", url);
    }
  } catch {
    // A page in a sandboxed frame may not change its address, and works without.
  }
}

function writeAtRest() {
  clearTimeout(restTimer);
  restTimer = setTimeout(writeAddress, REST_MILLISECONDS);
}

/** Makes one step in the history of all that the present click or key does. */
export function finishStep() {
  hasNewStep = true;
  queueMicrotask(() => hasNewStep && writeAddress());
}

/** Like `finishStep`, but a key that is held down or drummed on makes one more step, not dozens. */
export function finishMove() {
  const now = performance.now();
  if (now - movedAt > BURST_MILLISECONDS) {
    finishStep();
  }
  movedAt = now;
}

function readAddress() {
  const { follows, section, choices, ...times } = parseAddress(location.hash);
  const from = fromAddress(times.from) ?? 0;
  const to = fromAddress(times.to) ?? view.wholeSeconds;
  const isOutside = from > view.extent || to <= 0;
  const start = Math.max(0, from);
  if (times.from === undefined && times.to === undefined) {
    view.reset();
  } else if (follows && mayFollow) {
    view.show(start, to - from, false);
    view.followEnd();
  } else {
    view.show(isOutside ? 0 : start, isOutside ? Infinity : to - start, isOutside);
    // The address and the run's start are each rounded to a millisecond.
    view.missesTime = isOutside || from < -0.002;
  }
  choose(choices);
  if (section !== topSection()) {
    scrollToSection(section);
  }
  // Those changes came from the history, and are no new step in it.
  hasNewStep = false;
  clearTimeout(restTimer);
}

/**
 * Shows what the address says. It needs the run, so it is called once that is there.
 * @type {(isServed: boolean, isOfFolder: boolean) => void}
 */
export function startNavigation(isServed, isOfFolder) {
  writesClockTimes = isOfFolder;
  mayFollow = isServed;
  history.scrollRestoration = "manual";
  readAddress();
  choiceListeners.push(finishStep);
  view.listeners.push(() => {
    hasNewStep = true;
    writeAtRest();
  });
  addEventListener("scroll", writeAtRest);
  addEventListener("popstate", readAddress);
}
