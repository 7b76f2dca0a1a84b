// A panel's legend: who is named in it, who is hidden, and who stands out.

import { choices, choose, pick, toggled } from "./choices.js";
import { deviceColours, nthColour, processColours } from "./colours.js";
import { element, fill, setText, swatch } from "./dom.js";
import { showAmount, showLength } from "./format.js";
import { picker } from "./picker.js";
import { NAMED_ENTRIES, criterionOf, entriesOf, isListedByLine, rankEntries } from "./ranking.js";
import { DASHES } from "./raster.js";
import { RowList } from "./rows.js";
import { ink } from "./theme.js";
/** @import { Content } from "./contents.js" */
/** @import { Criterion, Entry } from "./ranking.js" */
/** @import { Row } from "./rows.js" */
/** @import { Options, Series } from "./run.js" */

/** The last of these gets the solid line, whichever was recorded first. */
const FIRST_VARIANTS = ["write", "read", ""];
/** The key of the grey lines together. No owner's key is empty. */
const REST_KEY = "";
const naturalOrder = new Intl.Collator("en", { numeric: true });

export class Legend {
  list = new RowList(element("div", "legend"));
  dashKey = element("span", "dashes");
  heading = element("div", "criterion");
  /** @type {Entry[]} */
  ranked = [];
  /** @type {Entry[]} */
  named = [];
  /** @type {Entry[]} */
  rest = [];
  /** @type {Entry[]} */
  picked = [];
  /** @type {string[]} */
  variants = [];
  /** @type {Criterion} */
  criterion = "peak";
  isByLine = false;
  hasProcesses = false;
  /** Whether all but the picked are left out. */
  isNarrowed = false;
  /** A live run has gone on since these figures were taken. */
  isBehind = false;

  /**
   * @param {Content} content
   * @param {Options} options
   */
  constructor(content, options) {
    this.content = content;
    this.options = options;
  }

  /** @type {(content: Content) => void} */
  take(content) {
    this.isBehind = false;
    this.content = content;
    this.criterion = criterionOf(content);
    this.isByLine = isListedByLine(content);
    const entries = entriesOf(content);
    const others = entries.filter((entry) => entry.process?.isNeighbour);
    const own = entries.filter((entry) => !entry.process?.isNeighbour);
    this.ranked = [...rankEntries(own), ...others.sort((a, b) => b.value - a.value)];
    this.hasProcesses = this.ranked.some((entry) => entry.process);
    const variants = new Set(this.isByLine ? [] : content.lines.map((line) => line.variant));
    this.variants = [...variants].sort(
      (a, b) => FIRST_VARIANTS.indexOf(b) - FIRST_VARIANTS.indexOf(a),
    );
  }

  /**
   * Whoever is picked is named, however low its rank.
   * @type {(picksProcesses: boolean) => void}
   */
  applyPicks(picksProcesses) {
    const { picks, showsOnlyPicks } = choices;
    const picked = this.ranked.filter(
      ({ key, device }) => picks.includes(key) || picks.includes(device),
    );
    // A switch has a lane for each entry, so there is no crowd to thin out.
    const places = this.content.isSwitch ? Infinity : Math.max(NAMED_ENTRIES, picked.length);
    const others = this.ranked.filter((entry) => !picked.includes(entry));
    others.sort((a, b) => Number(isOnPickedGpu(b)) - Number(isOnPickedGpu(a)));
    const named = new Set([...picked, ...others.slice(0, places - picked.length)]);
    this.picked = picked;
    this.named = this.ranked.filter((entry) => named.has(entry));
    this.rest = others.slice(places - picked.length);
    this.isNarrowed =
      showsOnlyPicks && (picked.length > 0 || (picksProcesses && this.hasProcesses));
    if (!this.hasProcesses) {
      // Devices read best in their own order.
      const { lines } = this.content;
      /** @type {(entry: Entry) => number} */
      const position = (entry) => lines.indexOf(entry.lines[0]);
      this.named.sort(
        (a, b) => naturalOrder.compare(a.device, b.device) || position(a) - position(b),
      );
    }
  }

  /** @type {(entry: Entry) => string} */
  colour(entry) {
    const rank = this.named.indexOf(entry);
    if (rank < 0) {
      return ink.rest;
    }
    if (entry.process) {
      return processColours.given.get(entry.key) ?? ink.rest;
    }
    const isByDevice = this.content.isSwitch || !this.isByLine;
    return (isByDevice && deviceColours.given.get(entry.device)) || nthColour(rank);
  }

  /** @type {(line: Series) => number} */
  dash(line) {
    return Math.max(0, this.variants.indexOf(line.variant));
  }

  /** @type {(key: string) => boolean} */
  isHidden(key) {
    return choices.hidden.length > 0 && choices.hidden.includes(`${this.content.key}:${key}`);
  }

  /** @type {(entry: Entry) => boolean} */
  isShown(entry) {
    if (this.isHidden(entry.key)) {
      return false;
    }
    if (this.isNarrowed) {
      return this.picked.includes(entry) || isOnPickedGpu(entry);
    }
    return !this.isHidden(REST_KEY) || this.named.includes(entry);
  }

  /** @type {(key: string) => void} */
  toggle(key) {
    choose({ hidden: toggled(choices.hidden, `${this.content.key}:${key}`) });
  }

  /**
   * While only some are shown, a click on another adds it to them, and a second takes it away.
   * @type {(entry: Entry) => void}
   */
  toggleEntry(entry) {
    const { picks } = choices;
    const isLeftOut = !this.picked.includes(entry) && !isOnPickedGpu(entry);
    const isOneOfSeveral = picks.length > 1 && picks.includes(entry.key);
    if (this.isNarrowed && (isLeftOut || isOneOfSeveral)) {
      pick(toggled(picks, entry.key), { showsOnlyPicks: true });
    } else {
      this.toggle(entry.key);
    }
  }

  /** @type {(entry: Entry) => string} */
  rankedValue({ value, peak, isSpike }) {
    /** @type {(amount: number) => string} */
    const show = (amount) => showAmount(amount, this.content.unit, this.options.unitScaleFactor, 1);
    if (isSpike) {
      return `↑ ${show(peak)}`;
    }
    const isTime = this.criterion === "time busy" || this.criterion === "time on";
    return isTime ? showLength(value) : show(value);
  }

  /** @type {(entry: Entry) => Row} */
  rowOf(entry) {
    const { key, name, suffix } = entry;
    const isPicked = this.picked.includes(entry);
    const only = {
      text: "only",
      title: `Show only ${name}${suffix}, in every panel`,
      act: () => pick([key], { showsOnlyPicks: true }),
    };
    const all = { text: "all", title: "Show all again", act: () => pick([]) };
    return {
      key,
      name,
      suffix,
      value: this.rankedValue(entry),
      colour: this.colour(entry),
      isShown: this.isShown(entry),
      isPicked,
      toggle: () => this.toggleEntry(entry),
      button: isPicked && this.isNarrowed ? all : only,
    };
  }

  /** @type {() => Row[]} */
  rows() {
    const rows = this.named.map((entry) => this.rowOf(entry));
    if (this.rest.length > 0) {
      const hidden = this.rest.filter((entry) => this.isHidden(entry.key)).length;
      rows.push({
        key: REST_KEY,
        name: `+${this.rest.length} more`,
        suffix: hidden ? `, ${hidden} hidden` : "",
        value: "",
        colour: ink.rest,
        isShown: this.isNarrowed ? this.rest.some(isOnPickedGpu) : !this.isHidden(REST_KEY),
        isPicked: false,
        toggle: () => (this.isNarrowed ? pick([]) : this.toggle(REST_KEY)),
        button: { text: "list", title: "List every series", act: () => picker.open(this) },
      });
    }
    return rows;
  }

  /** What the figures in the legend are. */
  explanation() {
    const hasSpike = this.named.some((entry) => entry.isSpike);
    const period = this.isBehind ? "until the view was held" : "in the whole run";
    return `${this.criterion} ${period}${hasSpike ? " · ↑ spike" : ""}`;
  }

  fallBehind() {
    this.isBehind = true;
    setText(this.heading, this.explanation());
  }

  /** @type {() => { name: string, dash: number }[]} */
  namedDashes() {
    return this.variants.map((name, dash) => ({ name, dash })).filter(({ name }) => name);
  }

  show() {
    this.list.show(this.rows());
    setText(this.heading, this.explanation());
    const dashes = this.namedDashes();
    fill(this.dashKey, dashes, () => dashes.flatMap(({ name, dash }) => [dashSample(dash), name]));
  }
}

/**
 * A GPU that is shown alone brings its processes with it.
 * @type {(entry: Entry) => boolean}
 */
function isOnPickedGpu({ process }) {
  return choices.showsOnlyPicks && !!process?.gpus.some((gpu) => choices.picks.includes(gpu));
}

/** @type {(dash: number) => HTMLElement} */
function dashSample(dash) {
  const stops = [...DASHES[dash % DASHES.length]].map((letter, at) => {
    const colour = letter === "#" ? "currentcolor" : "transparent";
    return `${colour} ${at * 2}px ${at * 2 + 2}px`;
  });
  return swatch(`repeating-linear-gradient(90deg, ${stops.join()})`);
}

/**
 * Gives colours to all whom these legends name. The busiest on the CPU chooses first.
 * @type {(legends: Legend[]) => void}
 */
export function giveColours(legends) {
  /** @type {(legend: Legend) => number} */
  const isOfCpu = (legend) => Number(legend.content.key === "process-cpu");
  const ofProcesses = legends.filter((legend) => legend.hasProcesses);
  ofProcesses.sort((a, b) => isOfCpu(b) - isOfCpu(a));
  processColours.give(ofProcesses.map(({ named }) => named.map((entry) => entry.key)));
  const ofDevices = legends.filter((legend) => !legend.hasProcesses);
  deviceColours.give(
    ofDevices.map(({ named }) => [...new Set(named.flatMap((entry) => entry.device || []))]),
  );
}
