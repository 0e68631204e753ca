// Reads what html.c wrote, a JSON value a line: {origin}, then events as arrays, each after the
// {session} and {process} that it needs, and last {report}, which is `picket report --json`.
/* exported readRecord, tone, verdictOf, DENIED, WOULD_DENY */

const [EXCEPTED, ALERTED, WOULD_DENY, DENIED] = [1, 2, 3, 4];

/**
 * @typedef {object} Process  One exec, with the forks that run it.
 * @property {number} pid
 * @property {string} command
 * @property {string} [path]
 * @property {string} [script]
 * @property {string} [cwd]
 * @property {string} [user]
 * @property {string} [build_id]
 * @property {boolean} replaced  Its parent is the same process, before an exec.
 * @property {boolean} unseen  Its exec is not in the record.
 * @property {Process | null} parent
 * @property {Process[]} children
 * @property {number} depth
 * @property {number} denied  Its own denials.
 * @property {number} deniedBelow  With those of its descendants.
 * @property {boolean} folded
 */

/**
 * @typedef {object} Entry  An event.
 * @property {string} session
 * @property {number} sequence
 * @property {number} time  Milliseconds after the origin.
 * @property {Process | null} process
 * @property {number} pid
 * @property {string} name
 * @property {string} kind
 * @property {number} outcome
 * @property {string} action
 * @property {{rule?: string, flags?: string[], [name: string]: unknown}} detail
 * @property {string} words  The text that a search matches, built on first use.
 */

/** @typedef {Record<string, any>} Row  A member of one of the report's lists. */

/**
 * @typedef {object} Recorded
 * @property {number} origin  Milliseconds since 1970.
 * @property {Entry[]} events  In order of time.
 * @property {Process[]} processes  Parents first.
 * @property {Record<string, any>} report
 */

/** @param {string} text */
function readRecord(text) {
  /** @type {Recorded} */
  const record = { origin: 0, events: [], processes: [], report: {} };
  /** @type {Map<number, Process>} */
  const numbered = new Map();
  let session = "";

  for (const line of text.split("\n")) {
    if (!line.trim()) continue;
    const item = JSON.parse(line);
    if (Array.isArray(item)) {
      const [sequence, micros, number, pid, name, kind, outcome, action, detail] = item;
      const process = numbered.get(number) || null;
      const time = micros / 1000;
      record.events.push(
        { session, sequence, time, process, pid, name, kind, outcome, action, detail, words: "" });
    } else if (item.process) {
      const parent = numbered.get(item.process.parent) || null;
      const depth = parent ? parent.depth + 1 : 0;
      const process = Object.assign(item.process,
        { parent, depth, children: [], denied: 0, deniedBelow: 0, folded: false });
      if (parent) parent.children.push(process);
      numbered.set(item.process.number, process);
      record.processes.push(process);
    } else if (item.session) {
      session = item.session;
    } else {
      Object.assign(record, item);
    }
  }
  record.events.sort((a, b) => a.time - b.time);
  countDenials(record);
  return record;
}

/** @param {Recorded} record */
function countDenials(record) {
  for (const event of record.events) {
    if (event.process && tone(event) === "denied") event.process.denied++;
  }
  for (const process of record.processes.slice().reverse()) {
    process.deniedBelow += process.denied;
    if (process.parent) process.parent.deniedBelow += process.deniedBelow;
  }
}

/**
 * @param {Entry} event
 * @param {string} flag
 */
function hasFlag(event, flag) {
  return Boolean(event.detail.flags && event.detail.flags.includes(flag));
}

/**
 * Returns the event's CSS class. Quiet rules, and findings that only repeat a denial, get none.
 * @param {Entry} event
 */
function tone(event) {
  if (event.kind === "loss") return "warned";
  if (!event.detail.rule || hasFlag(event, "quiet")) return "";
  if (event.kind === "finding") return event.detail.rule.startsWith("join.") ? "warned" : "";
  if (event.outcome === DENIED) return "denied";
  const exposes = hasFlag(event, "secret") && event.outcome !== EXCEPTED;
  return event.outcome >= ALERTED || exposes ? "warned" : "";
}

/** @param {Entry} event */
function verdictOf(event) {
  if (event.kind === "finding" || event.kind === "loss") return event.kind;
  if (hasFlag(event, "killed")) return "killed";
  if (hasFlag(event, "unheld")) return "not held";
  return ["", "excepted", "alert", "would deny", "denied"][event.outcome] ||
    (hasFlag(event, "secret") ? "secret" : "");
}
