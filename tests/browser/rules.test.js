// Seeded property tests of the address, the view, the process tree, ranks and colours.

import assert from "node:assert/strict";
import { test } from "node:test";
import { formatAddress, parseAddress } from "../../src/report/web/address.js";
import { Colours, DISTINCT, colourDistance } from "../../src/report/web/colours.js";
import { rankEntries } from "../../src/report/web/ranking.js";
import { findParents, placeSpans } from "../../src/report/web/tree.js";
import { View } from "../../src/report/web/view.js";
import { seeded } from "./support.js";

const NAMES = "from to follow theme fit clock warnings fold lanes hide pick only event at".split(
  " ",
);
const VALUES = "1 0 -5 12.5 1e999 1e300 NaN dark light % %ff %00 a+b a:b,c # = é __proto__".split(
  " ",
);

function randomHash(random) {
  const any = (list) => list[random(list.length)];
  const noise = () => String.fromCharCode(...Array.from({ length: random(6) }, () => random(300)));
  const field = () => `${random(8) ? any(NAMES) : noise()}=${random(4) ? any(VALUES) : noise()}`;
  return `#${Array.from({ length: random(14) }, field).join("&")}`;
}

test("any address gives a stretch that makes sense, and is written as it was understood", () => {
  seeded((random) => {
    const address = parseAddress(randomHash(random));
    const { from = 0, to = Number.MAX_VALUE } = address;
    assert.ok(from >= 0 && from < to && Number.isFinite(to));
    const url = new URL(`http://host/#${formatAddress(address)}`);
    assert.equal(url.hash.slice(1), formatAddress(address));
    assert.deepEqual(parseAddress(url.hash), address);
  });
  assert.equal(formatAddress(parseAddress("#from=2&to=1&theme=pink&fold=")), "");
});

test("no moves take the view out of the run, and a zoom out never ends beyond it", () => {
  seeded((random) => {
    const view = new View();
    view.grow(random(3) ? 1 + random(1000) : 0.0005, 0);
    const wild = () => [0, 1e-9, 0.5, 3, 400, 1e300][random(6)] * (random(4) ? 1 : -1);
    const moves = [
      () => view.show(wild(), wild()),
      () => view.focus(wild()),
      () => view.pan(random(5) - 2),
      () => view.zoom(0.5),
      () => view.followEnd(),
      () => view.grow(view.extent + random(50), view.unixStart + random(2) * random(50)),
      () => {
        view.zoom(2);
        assert.ok(view.end <= view.wholeSeconds * 1.000001);
      },
    ];
    for (let count = 0; count < 30; count++) {
      moves[random(moves.length)]();
      assert.ok(view.start >= 0 && view.start <= view.extent);
      assert.ok(view.seconds > 0 && view.seconds <= view.wholeSeconds);
    }
  });
});

/** PIDs are few, so they are used again, and parents may be missing or form circles. */
function randomProcesses(random) {
  return Array.from({ length: 1 + random(60) }, () => {
    const start = random(8) * random(8);
    const seen = start + random(2);
    const end = seen + 1 + random(20);
    return { pid: random(25), parent: random(30), start, seen, end, hasExited: true };
  });
}

test("a child lies under its parent with no stranger between, and no bars overlap", () => {
  seeded((random) => {
    const processes = randomProcesses(random);
    const parents = findParents(processes);
    const places = placeSpans(processes.map((span, at) => ({ ...span, parent: parents[at] })));
    const bars = processes.map((process, at) => ({ ...process, ...places[at], at }));
    const descends = (at, from) => at !== undefined && (at === from || descends(parents[at], from));
    for (const bar of bars) {
      const parent = bars[parents[bar.at]];
      assert.ok(bar.end >= bar.seen && bar.end <= processes[bar.at].end);
      assert.ok(!parent || (parent.pid === bar.parent && parent.lane < bar.lane));
      for (const other of bars.filter((other) => other !== bar)) {
        const overlaps = other.start < bar.end && bar.start < other.end;
        const isBetween = parent && other.lane > parent.lane && other.lane < bar.lane;
        assert.ok(!overlaps || other.lane !== bar.lane);
        assert.ok(!overlaps || !isBetween || descends(other.at, parent.at));
      }
    }
  });
});

test("commands that no sample saw together share a lane, and others do not", () => {
  const first = { start: 0, seen: 1, end: 3 };
  assert.deepEqual(placeSpans([first, { start: 2.5, seen: 3, end: 5 }]), [
    { lane: 0, depth: 0, end: 2.5 },
    { lane: 0, depth: 0, end: 5 },
  ]);
  assert.equal(placeSpans([first, { start: 1.5, seen: 2, end: 5 }])[1].lane, 1);
  assert.equal(placeSpans([first, { start: 0.5, seen: 3, end: 5 }])[1].lane, 1);
});

test("a PID that had exited is nobody's parent, and a chain of any length is placed", () => {
  const gone = { pid: 1, parent: null, start: 0, end: 5, hasExited: true };
  assert.deepEqual(findParents([gone, { pid: 2, parent: 1, start: 9 }]), [undefined, undefined]);
  const chain = Array.from({ length: 20_000 }, (_, at) => ({
    start: 0,
    seen: 0,
    end: 1,
    parent: at ? at - 1 : undefined,
  }));
  assert.equal(placeSpans(chain).at(-1).lane, 19_999);
});

test("spans without parents take as few lanes as can be", () => {
  seeded((random) => {
    const spans = randomProcesses(random).map(({ start, end }) => ({ start, seen: start, end }));
    const together = spans.map((a) => spans.filter((b) => b.start <= a.start && a.start < b.end));
    assert.equal(
      Math.max(...placeSpans(spans).map(({ lane }) => lane + 1)),
      Math.max(...together.map((spans) => spans.length)),
    );
  });
});

test("ranking loses nobody, and always names the highest seven", () => {
  seeded((random) => {
    const entries = Array.from({ length: random(40) }, (_, key) => {
      const peak = random(1000);
      return { key, value: random(1000), peak, rise: random(peak + 1) };
    });
    const keysOf = (entries) => entries.map(({ key }) => key);
    const ranked = keysOf(rankEntries(entries));
    const byValue = keysOf(entries.toSorted((a, b) => b.value - a.value));
    assert.deepEqual(ranked.toSorted(), byValue.toSorted());
    assert.deepEqual(ranked.slice(0, 7), byValue.slice(0, 7));
  });
});

test("only an entry that is far briefer than those it displaces counts as a spike", () => {
  const named = (rise) => {
    const workers = Array.from({ length: 12 }, () => ({ value: 300, peak: 300, rise }));
    const ranked = rankEntries([...workers, { value: 210, peak: 210, rise: 200 }]);
    return ranked.findIndex(({ isSpike }) => isSpike);
  };
  assert.deepEqual([0, 150, 285].map(named), [9, 9, -1]);
});

test("the top three of every legend have clearly different colours, which they keep", () => {
  seeded((random) => {
    const legend = () => [...new Set(Array.from({ length: 10 }, () => String(random(40))))];
    const legends = Array.from({ length: 1 + random(4) }, legend);
    const colours = new Colours();
    colours.give(legends);
    for (const keys of legends) {
      const [first, second, third] = keys.map((key) => colours.given.get(key));
      assert.ok(colourDistance(first, second) >= DISTINCT);
      assert.ok(Math.min(colourDistance(first, third), colourDistance(second, third)) >= DISTINCT);
    }
    const before = [...colours.given];
    colours.give(legends);
    assert.deepEqual([...colours.given], before);
  });
});
