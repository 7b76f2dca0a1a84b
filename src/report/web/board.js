// All the charts of the page: what they show, and when each is drawn.

import { Bars, LANE } from "./bars.js";
import { GUTTER, MARGIN } from "./canvas.js";
import { choiceListeners, choices, pick } from "./choices.js";
import { panelContents } from "./contents.js";
import { arrange, byId, setText } from "./dom.js";
import { EventList } from "./events.js";
import { eventKey, evidencePanels, hasStacks, subjectsOf } from "./evidence.js";
import { choosePinned, isInSight, keepInPlace, scrollToSection } from "./layout.js";
import { giveColours } from "./legend.js";
import { Panel } from "./panel.js";
import { extentOf, standsForProcesses } from "./run.js";
import { tellStory } from "./story.js";
import { Axis, EventStrip, regionBars } from "./strips.js";
import { processBars } from "./timeline.js";
import { verdictBars } from "./verdicts.js";
import { view } from "./view.js";
/** @import { Chart } from "./canvas.js" */
/** @import { Options, Run, RunEvent } from "./run.js" */

const USUAL_REGION_LANES = 3;
const USUAL_VERDICT_LANES = 2;
/** The share of the window's height that the timeline takes, and the lanes that it has at least. */
const TIMELINE = { share: 0.15, leastLanes: 6 };
/** Panels out of sight are drawn once the view has been still for this long. */
const STILL_MILLISECONDS = 250;

export class Board {
  /**
   * The latest state of the recording.
   * @type {Run | undefined}
   */
  run;
  /**
   * The state that the charts show. It stays behind while the reader looks at a live run's past.
   * @type {Run | undefined}
   */
  charted;
  /** @type {Panel[]} */
  panels = [];
  axis = new Axis();
  flags = new EventStrip((event) => this.showEvidence(event));
  events = new EventList((event) => this.showEvidence(event));
  verdicts = new Bars("verdicts", "Verdicts", () => USUAL_VERDICT_LANES);
  regions = new Bars("regions", "Regions", () => USUAL_REGION_LANES);
  processes = new Bars("processes", "Processes", () =>
    Math.max(TIMELINE.leastLanes, Math.floor((innerHeight * TIMELINE.share) / LANE)),
  );
  /** @type {Set<Chart>} */
  upToDate = new Set();
  /** @type {string[]} */
  revealedPicks = [];
  frame = 0;
  stillTimer = 0;

  /** @param {Options} options */
  constructor(options) {
    this.options = options;
    byId("axis").prepend(this.axis.canvas);
    byId("flags").append(this.flags.canvas);
    view.listeners.push(() => {
      this.catchUpWithRun();
      this.invalidate();
    });
    choiceListeners.push(() => this.applyChoices());
    addEventListener("scroll", () => this.schedule());
    addEventListener("resize", () => this.invalidate());
    new ResizeObserver(() => this.invalidate()).observe(byId("ruler"));
  }

  /**
   * New lines, lanes and panels would rescale and move what the reader is studying. So unless the
   * view follows the run, they wait until the reader moves it, or the run ends.
   * @type {(run: Run, isLive: boolean) => void}
   */
  take(run, isLive) {
    // A server that was started again sends everything, though the run has only grown.
    const hasOnlyGrown = run.unixStart === this.run?.unixStart && run.duration >= this.run.duration;
    this.run = run;
    view.localStart = run.localStart;
    view.grow(extentOf(run), run.unixStart);
    const isFirst = !this.charted;
    const update = () => {
      tellStory(run);
      this.events.take(run.events, isLive);
      if (view.follows || !hasOnlyGrown || !isLive) {
        this.chart(run);
      } else {
        this.panels.forEach((panel) => panel.legend.fallBehind());
      }
      this.applyFolds();
      // The first drawing waits for the address, which says what to draw.
      if (!isFirst) {
        this.draw();
      }
    };
    if (view.follows && scrollY === 0) {
      update();
    } else {
      keepInPlace(update);
    }
  }

  catchUpWithRun() {
    const { run } = this;
    if (run && run !== this.charted) {
      keepInPlace(() => {
        this.chart(run);
        this.applyFolds();
        this.draw();
      });
    }
  }

  /** @type {(run: Run) => void} */
  chart(run) {
    this.charted = run;
    const earlier = new Map(this.panels.map((panel) => [panel.content.key, panel]));
    this.panels = panelContents(run, this.options).map((content) => {
      const panel = earlier.get(content.key) ?? new Panel(run, content, this.options);
      panel.take(run, content);
      return panel;
    });
    const boxes = this.panels.map((panel) => panel.box);
    arrange(byId("panels"), boxes);
    const processes = processBars(run);
    this.flags.take(run);
    this.verdicts.take(verdictBars(run, (event) => this.showEvidence(event)));
    this.regions.take(regionBars(run));
    this.processes.take(processes);
    setText(byId("process-count"), String(processes.length));
    byId("no-panels").hidden = this.panels.length > 0;
    byId("flags").hidden = this.flags.flags.length === 0;
    byId("verdict-strip").hidden = this.verdicts.lanes.length === 0;
    byId("region-strip").hidden = this.regions.lanes.length === 0;
    byId("timeline").hidden = processes.length === 0;
    this.compose(run);
  }

  /** @type {(run: Run) => void} */
  compose(run) {
    const legends = this.panels.map((panel) => panel.legend);
    const picksProcesses = choices.picks.some((key) => standsForProcesses(run, key));
    legends.forEach((legend) => legend.applyPicks(picksProcesses));
    giveColours(legends);
    const event = choices.event
      ? run.events.find((event) => eventKey(event) === choices.event)
      : undefined;
    const evidence = event && this.evidenceFor(run, event);
    view.marked = event?.at;
    for (const panel of this.panels) {
      panel.compose();
      panel.notice.hidden = panel !== evidence;
    }
    if (event && evidence) {
      const { at, certainty, message } = event;
      const details = hasStacks(event) ? [...event.evidence, event.next_step ?? []].flat() : [];
      setText(
        evidence.notice,
        [`${view.label(at)} · ${certainty}: ${message}`, ...details].join("\n"),
      );
    }
    this.upToDate.clear();
  }

  applyFolds() {
    for (const section of document.querySelectorAll("details")) {
      section.open = !choices.folded.includes(section.id);
    }
  }

  applyChoices() {
    if (!this.charted) {
      return;
    }
    this.compose(this.charted);
    this.events.show();
    this.applyFolds();
    // The strips get their heights as they are drawn, and what scrolls next depends on those.
    this.draw();
    choosePinned();
    if (choices.picks !== this.revealedPicks) {
      this.revealedPicks = choices.picks;
      choices.picks.forEach((key) => this.processes.reveal(key));
    }
  }

  /**
   * The best panel for an event that has a line of its process or GPU, or else the best at all.
   * @type {(run: Run, event: RunEvent) => Panel | undefined}
   */
  evidenceFor(run, event) {
    const subjects = subjectsOf(run, event);
    const panels = evidencePanels(event).flatMap((key) =>
      this.panels.filter((panel) => panel.content.key === key),
    );
    const withSubject = panels.find(({ legend }) =>
      legend.ranked.some(({ key, device }) => subjects.includes(key) || subjects.includes(device)),
    );
    return withSubject ?? panels[0] ?? this.panels[0];
  }

  /** @type {(event: RunEvent) => void} */
  showEvidence(event) {
    if (!this.run) {
      return;
    }
    view.focus(event.at);
    const panel = this.evidenceFor(this.run, event);
    const folded = choices.folded.filter((id) => id !== panel?.box.id);
    pick(subjectsOf(this.run, event), { event: eventKey(event), folded });
    if (panel) {
      scrollToSection(panel.box.id);
      panel.summary.focus({ preventScroll: true });
    }
  }

  /** @type {() => Chart[]} */
  strips() {
    const strips = [this.axis, this.flags, this.verdicts, this.regions, this.processes];
    return strips.filter((chart) => chart.canvas.checkVisibility());
  }

  unfoldedPanels() {
    return this.panels.filter((panel) => panel.box.open);
  }

  invalidate() {
    this.upToDate.clear();
    this.schedule();
  }

  schedule() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  /** Draws what is in sight, and leaves the rest for later. */
  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    view.pixels = Math.max(100, byId("ruler").clientWidth - GUTTER - MARGIN);
    this.events.tellWhatIsInSight();
    const inSight = this.unfoldedPanels().filter((panel) => isInSight(panel.box));
    [...this.strips(), ...inSight].forEach((chart) => this.refresh(chart));
    setText(byId("range"), view.describe());
    byId("missed").hidden = !view.missesTime;
    byId("follow").ariaPressed = String(view.follows);
    clearTimeout(this.stillTimer);
    this.stillTimer = setTimeout(() => this.drawOutOfSight(), STILL_MILLISECONDS);
  }

  /** @type {(chart: Chart) => void} */
  refresh(chart) {
    if (!this.upToDate.has(chart)) {
      this.upToDate.add(chart);
      chart.draw();
    }
  }

  /** One panel a turn, so that input is never kept waiting. */
  drawOutOfSight() {
    const stale = this.unfoldedPanels().find((panel) => !this.upToDate.has(panel));
    if (stale) {
      this.refresh(stale);
      this.stillTimer = setTimeout(() => this.drawOutOfSight());
    }
  }
}
