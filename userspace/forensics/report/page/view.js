// The reader's filters and selection, and the events that match them.
/* exported View */

/** The kinds of event that can be switched off, with their labels. */
const KINDS = {
  process: "Processes",
  change: "Changes",
  read: "Plain reads",
  network: "Network",
  finding: "Findings",
};
const NARROWEST_MS = 0.05;

/** @type {Record<string, (event: Entry) => boolean>} */
const VERDICTS = {
  any: () => true,
  notable: (event) => Boolean(event.detail.rule),
  denied: (event) => event.outcome === DENIED && event.kind !== "finding",
  through: (event) => event.outcome === WOULD_DENY && event.kind !== "finding",
};

/** @param {Entry} event */
function wordsOf(event) {
  if (!event.words) {
    const { session, sequence, name, pid, action, detail } = event;
    const all = `${action} ${name} ${pid} ${session}:${sequence} ${Object.values(detail).join(" ")}`;
    event.words = all.toLowerCase();
  }
  return event.words;
}

class View {
  /** @param {Recorded} record */
  constructor(record) {
    const { events } = record;
    const first = events.length ? events[0].time : 0;
    const last = events.length ? events[events.length - 1].time : 0;
    const margin = Math.max((last - first) / 80, 1);
    this.record = record;
    this.whole = { from: first - margin, to: last + margin };
    this.range = this.whole;
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.verdict = /** @type {HTMLSelectElement} */ (byId("verdict"));
    this.boxes = Object.entries(KINDS).map(([kind, label]) => {
      const box = /** @type {HTMLInputElement} */ (h("input", ""));
      Object.assign(box, { type: "checkbox", value: kind, checked: true });
      byId("kinds").append(h("label", "", box, label));
      return box;
    });
    /** @type {Process | null} Only this process and its descendants. */
    this.process = null;
    /** @type {Entry | null} */
    this.chosen = null;
    /** The events that pass the filters, whatever their time. */
    this.matching = events;
    /** The matching events within the time range. */
    this.shown = events;
    /** @type {(() => void)[]} */
    this.listeners = [];
    this.search.addEventListener("input", () => this.filter());
    for (const control of [this.verdict, ...this.boxes]) {
      control.addEventListener("change", () => this.filter());
    }
    byId("reset").addEventListener("click", () => this.reset());
  }

  changed() {
    for (const listener of this.listeners) listener();
  }

  family() {
    const members = new Set([this.process]);
    for (const process of this.record.processes) {
      if (members.has(process.parent)) members.add(process);
    }
    return members;
  }

  filter() {
    const terms = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const off = this.boxes.filter((box) => !box.checked).map((box) => box.value);
    const passes = VERDICTS[this.verdict.value];
    const family = this.process && this.family();
    this.matching = this.record.events.filter((event) =>
      (!off.includes(event.kind) || (event.kind === "read" && event.detail.rule)) &&
      passes(event) && (!family || family.has(event.process)) &&
      terms.every((term) => wordsOf(event).includes(term)));
    this.zoom(this.range.from, this.range.to);
  }

  reset() {
    this.search.value = "";
    this.verdict.value = "any";
    for (const box of this.boxes) box.checked = true;
    this.process = null;
    this.range = this.whole;
    this.filter();
  }

  /**
   * Keeps the width that is asked for, and stays within the session.
   * @param {number} from
   * @param {number} to
   */
  zoom(from, to) {
    const width = Math.min(Math.max(to - from, NARROWEST_MS), this.whole.to - this.whole.from);
    const start = Math.max(Math.min(from, this.whole.to - width), this.whole.from);
    this.range = { from: start, to: start + width };
    this.shown = this.matching.filter((event) => event.time >= start && event.time <= start + width);
    this.changed();
  }

  /**
   * Clears the filters if they hide the event.
   * @param {Entry} event
   */
  choose(event) {
    this.chosen = event;
    if (this.shown.includes(event)) this.changed();
    else this.reset();
  }

  /** @param {Process | null} process */
  focus(process) {
    this.process = process;
    this.filter();
  }

  /**
   * The date and time in UTC, as RFC 3339 has it.
   * @param {number} time
   */
  moment(time) {
    return new Date(Math.floor(this.record.origin + time)).toISOString();
  }

  /** @param {number} time */
  clock(time) {
    return this.moment(time).slice(11, 23);
  }
}
