// What the reader sees, as the part of the address after `#`.

/**
 * All that the reader has chosen, apart from the stretch of time.
 * @typedef {object} Choices
 * @property {boolean | undefined} isDark Undefined leaves it to `--theme`, and then to the system.
 * @property {boolean | undefined} fitsAxis Undefined leaves it to `--fit-axis-to-data`.
 * @property {boolean} showsClock
 * @property {boolean} listsOnlyWarnings
 * @property {string[]} folded The ids of sections.
 * @property {string[]} expanded The ids of strips that show all of their lanes.
 * @property {string[]} hidden Each is a panel's key, a colon, and an entry's key.
 * @property {string[]} picks The keys of processes and devices that stand out in every panel.
 * @property {boolean} showsOnlyPicks
 * @property {string} event The key of the event whose evidence is shown, or empty.
 */

/**
 * Seconds from the run's start, or a time on the clock.
 * @typedef {number | Date | undefined} AddressTime
 */

/**
 * Without either time, the whole run is shown.
 * @typedef {object} Address
 * @property {AddressTime} from
 * @property {AddressTime} to
 * @property {boolean} follows A stretch of that length moves along with a live recording.
 * @property {string} section The id of the one at the top of the window, or empty.
 * @property {Choices} choices
 */

/**
 * Anyone can write an address, so whatever makes no sense counts as left out.
 * @type {(hash: string) => Address}
 */
export function parseAddress(hash) {
  const fields = new URLSearchParams(hash.replace(/^#/, ""));
  /** @type {(name: string) => string[]} */
  const list = (name) => [...new Set(fields.getAll(name))].filter((value) => value !== "");
  const from = parseTime(fields.get("from") ?? "");
  const to = parseTime(fields.get("to") ?? "");
  const isStretch = Number(from ?? 0) < Number(to ?? Infinity);
  const showsOnlyPicks = list("only").length > 0;
  return {
    from: isStretch ? from : undefined,
    to: isStretch ? to : undefined,
    follows: fields.get("follow") === "1",
    section: fields.get("at") ?? "",
    choices: {
      isDark: parseEither(fields.get("theme"), "dark", "light"),
      fitsAxis: parseEither(fields.get("fit"), "1", "0"),
      showsClock: fields.get("clock") === "1",
      listsOnlyWarnings: fields.get("warnings") === "1",
      folded: list("fold"),
      expanded: list("lanes"),
      hidden: list("hide"),
      picks: list(showsOnlyPicks ? "only" : "pick"),
      showsOnlyPicks,
      event: fields.get("event") ?? "",
    },
  };
}

/** @type {(text: string) => AddressTime} */
function parseTime(text) {
  if (/^\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+ ]\d\d:\d\d)$/.test(text)) {
    // In an address, a plus sign stands for a space.
    const time = new Date(text.replace(" ", "+"));
    return Number.isNaN(time.getTime()) ? undefined : time;
  }
  const seconds = text.trim() ? Number(text) : NaN;
  return Number.isFinite(seconds) ? Math.max(0, seconds) : undefined;
}

/** @type {(time: AddressTime) => string} */
function formatTime(time) {
  return time instanceof Date ? time.toISOString() : String(time ?? "");
}

/** @type {(text: string | null, yes: string, no: string) => boolean | undefined} */
function parseEither(text, yes, no) {
  return text === yes || text === no ? text === yes : undefined;
}

/** @type {(value: boolean | undefined, yes: string, no: string) => string} */
function formatEither(value, yes, no) {
  if (value === undefined) {
    return "";
  }
  return value ? yes : no;
}

/**
 * Without the `#`. It is empty for a page on which nothing was chosen.
 * @type {(address: Address) => string}
 */
export function formatAddress({ from, to, follows, section, choices }) {
  const values = {
    from: formatTime(from),
    to: formatTime(to),
    follow: follows ? "1" : "",
    theme: formatEither(choices.isDark, "dark", "light"),
    fit: formatEither(choices.fitsAxis, "1", "0"),
    clock: choices.showsClock ? "1" : "",
    warnings: choices.listsOnlyWarnings ? "1" : "",
    fold: choices.folded,
    lanes: choices.expanded,
    hide: choices.hidden,
    [choices.showsOnlyPicks ? "only" : "pick"]: choices.picks,
    event: choices.event,
    at: section,
  };
  const fields = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    for (const item of [value].flat().filter((item) => item !== "")) {
      fields.append(name, item);
    }
  }
  // These two need no escaping after a `#`, and keys read better with them.
  return fields.toString().replaceAll("%3A", ":").replaceAll("%2C", ",");
}
