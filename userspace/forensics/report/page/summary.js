// The heading, and the sections of the text report. Clicking an item selects its first event.
/* exported showSummary */

const [ITEMS_AT_FIRST, ITEMS_ADDED, COMMAND_SHOWN, FOLDER_OPENED, ACTIONS_SHOWN] = [5, 200, 200, 6, 2];

/** @param {...(string | false | undefined)} parts */
function joined(...parts) {
  return parts.filter(Boolean).join(", ");
}

/** @param {Row} row */
function byWhom(row) {
  return joined(row.program && `by ${row.program}`, row.count > 1 && counted(row.count, "time"));
}

/** @param {Row} row */
function endpoint(row) {
  return [
    `${row.name || (row.address.includes(":") ? `[${row.address}]` : row.address)}:${row.port}`,
    joined(row.name && row.address, row.protocol !== "tcp" && row.protocol,
      row.claimed && "through a proxy, as claimed", byWhom(row),
      row.after_secret && "AFTER a secret was read"),
  ];
}

/** @param {string} text */
function clipped(text) {
  return text.length > COMMAND_SHOWN ? `${text.slice(0, COMMAND_SHOWN)}[...]` : text;
}

/** @param {string[]} words */
function commandOf(words) {
  return clipped(words.map((word) => (/^[^\s'"]+$/.test(word) ? word : `'${word}'`)).join(" "));
}

/**
 * The first few of each thing that a step did.
 * @param {Row} step
 */
function actions(step) {
  const labels = { denied: "DENIED", flagged: "NOTE", ran: "ran", changed: "changed", reached: "reached" };
  return Object.entries(labels).map(([list, label]) => {
    /** @type {Row[]} */
    const rows = step[list];
    const first = rows.slice(0, ACTIONS_SHOWN).map((row) => clipped(row.text || row.path));
    const rest = rows.length - first.length;
    return rows.length > 0 && `${label} ${first.join("; ")}${rest ? ` and ${rest} more` : ""}`;
  });
}

/**
 * A folder that the session made or removed is one item, however much is in it.
 * @param {Row[]} files  A folder's contents follow it.
 */
function wholeFolders(files) {
  const items = [];
  for (let at = 0, next; at < files.length; at = next) {
    const { path, deleted, changes } = files[at];
    const within = (/** @type {Row} */ file) => file.deleted === deleted && file.path.startsWith(`${path}/`);
    next = at + 1;
    while ((deleted || changes.includes("created")) && next < files.length && within(files[next])) next++;
    if (next - at <= FOLDER_OPENED) next = at + 1;
    items.push({ ...files[at], below: next - at - 1 });
  }
  return items;
}

/** @type {Record<string, (row: Row) => string[]>} The main text of a row, and its details. */
const WORDING = {
  verdict: (row) => [
    row.title ? `${row.title}: ${row.action}` : row.action,
    joined(row.rule, row.title ? `count ${row.count}` : byWhom(row), row.other_targets && "and other targets",
      row.tool_call && `tool call ${row.tool_call.id} (${row.tool_call.attribution})`,
      row.killed && "it succeeded, so the process was killed",
      row.unheld && "the engine could not stop it",
      row.grant && `under the grant ${row.grant}`),
  ],
  file: (row) => [
    `${row.cut ? "..." : ""}${row.path}`,
    joined(...row.changes, row.program && `by ${row.program}`, row.rule,
      row.below && `with ${counted(row.below, "path")} in it`),
  ],
  endpoint,
  step: (row) => [
    row.number
      ? `#${row.number} ${row.tool || row.id}${row.asked ? `: ${clipped(row.asked)}` : ""}`
      : clipped(row.ran.length ? row.ran[0].text : row.command || "(the session's command itself)"),
    joined(row.subagent && `in subagent ${row.subagent}`, ...actions(row)),
  ],
  name: (row) => [row.name || row.path, byWhom(row)],
  command: (row) => [
    commandOf(row.arguments) || row.path,
    joined(row.build_id ? `build ${row.build_id}` : "no build id",
      row.count > 1 && counted(row.count, "time")),
  ],
};

/**
 * @param {View} view
 * @param {Row[]} rows
 * @param {(row: Row) => string[]} wording
 * @param {string} colour
 */
function itemList(view, rows, wording, colour) {
  const list = h("ul", "");
  const more = h("button", "more");
  /** @param {number} count */
  const add = (count) => {
    for (const row of rows.slice(list.children.length, list.children.length + count)) {
      const [text, remark] = wording(row);
      const item = h("button", "item", h("code", colour, text), h("div", "dim", remark));
      item.addEventListener("click", () => {
        const [session, sequence] = row.event.split(":");
        const event = view.record.events.find(
          (entry) => entry.sequence === Number(sequence) && entry.session === session);
        if (event) view.choose(event);
      });
      list.append(h("li", "", item));
    }
    more.textContent = `${(rows.length - list.children.length).toLocaleString("en")} more`;
    more.hidden = list.children.length === rows.length;
  };
  more.addEventListener("click", () => add(ITEMS_ADDED));
  add(ITEMS_AT_FIRST);
  return h("div", "", list, more);
}

/** @param {Recorded["report"]} report */
function completenessSection({ completeness, session }) {
  const { complete, faults, gaps, notes, events, engine } = completeness;
  const unseen = ["file contents, data sent, use of the environment", ...gaps];
  const span = complete ? " from launch to end, none lost" : "";
  return h("section", complete ? "complete" : "partial",
    h("h2", "", complete ? "The record is complete" : "The record is PARTIAL"),
    ...faults.map((/** @type {string} */ fault) => h("p", "fault", fault)),
    h("p", "", `${counted(events, "event")}${span}. `,
      engine && `Engine ${engine}, mode ${session.mode}.`),
    ...notes.map((/** @type {string} */ note) => h("p", "", note)),
    h("details", "",
      h("summary", "", `${counted(unseen.length, "thing")} not seen or not held`),
      h("ul", "", ...unseen.map((gap) => h("li", "", gap)))));
}

/** @param {View} view */
function showHeading(view) {
  const { session } = view.record.report;
  const seconds = (Date.parse(session.last) - Date.parse(session.first)) / 1000;
  document.title = `picket report ${session.id}`;
  byId("title").append(h("span", "dim", `${session.id} `), h("span", "", commandOf(session.command)));
  byId("facts").append(h("span", "", joined(
    `${session.first.slice(0, 19).replace("T", " ")} UTC`,
    `for ${seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`}`,
    session.user && `by ${session.user}`, session.host && `on ${session.host}`,
    session.cwd && `in ${session.cwd}`, session.policy && `policy ${session.policy}`,
    session.workload && `as ${session.workload.text}`, session.parent && `inside ${session.parent}`,
    session.nested > 0 && `with ${counted(session.nested, "nested session")}`, session.ending)));
}

/** @param {View} view */
function showSummary(view) {
  const { report } = view.record;
  /**
   * @param {string} title
   * @param {Row[]} rows
   * @param {string} wording
   */
  const part = (title, rows, wording, colour = "") => (rows.length === 0 ? null : h("div", "",
    title ? h("h3", "", title) : null, itemList(view, rows, WORDING[wording], colour)));
  /**
   * @param {string} title
   * @param {number} count
   * @param {...(HTMLElement | null)} parts
   */
  const section = (title, count, ...parts) => h("section", "",
    h("h2", "", `${title}: ${count ? count.toLocaleString("en") : "none recorded"}`), ...parts);
  /** @param {Row[]} rows */
  const unfolded = (rows) => rows.filter((row) => !row.folded);
  const { blocked, secret_variables: variables, hosts, commands, calls } = report;
  const secrets = report.secrets.filter((/** @type {Row} */ row) => row.rotate);
  const files = [report.files_outside, report.files_in_workspace, report.files_temporary];
  const [outside, inside, temporary] = files.map(unfolded);

  showHeading(view);
  byId("summary").append(
    completenessSection(report),
    section("Blocked", blocked.length,
      part("", blocked, "verdict", "denied"),
      part("Not blocked, though a rule denies it", report.not_blocked, "verdict", "warned"),
      part("Allowed by a grant", report.granted, "verdict", "warned"),
      part("Alerts", report.alerts, "verdict", "warned"),
      part("Tried, and failed before picket was asked", report.attempts, "verdict"),
      part("Probes, denied quietly", report.probes, "verdict")),
    section("Secrets exposed, to rotate", secrets.length + variables.length,
      part("", secrets, "verdict", "warned"),
      variables.length
        ? h("p", "", h("span", "dim", "In its environment: "), h("code", "warned", variables.join(", ")))
        : null,
      part("Used by their own programs",
        report.secrets.filter((/** @type {Row} */ row) => !row.rotate), "verdict")),
    ...(calls.length
      ? [section("Tool calls", calls.length,
        part("", calls, "step"), part("Outside any call", report.outside_calls, "step"))]
      : []),
    section("Files changed or deleted", outside.length + inside.length + temporary.length,
      part("Watched files", unfolded(report.files_watched), "file", "warned"),
      part(report.session.workspace ? "Outside the workspace" : "", wholeFolders(outside), "file"),
      part("In the workspace", wholeFolders(inside), "file"),
      part("In temporary folders", wholeFolders(temporary), "file"),
      part("Housekeeping and temporary files", files.flat().filter((row) => row.folded), "file", "dim")),
    section("Hosts contacted", hosts.length,
      part("", hosts, "endpoint"),
      part("Other names looked up", report.names.filter((/** @type {Row} */ row) => !row.contacted), "name"),
      part("Local sockets", unfolded(report.sockets), "name"),
      part("Listened on", report.listening, "endpoint")),
    section("Commands run", commands.length, part("", commands, "command")));
}
