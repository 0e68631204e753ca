// The list of events, and the detail of the chosen one.
/* exported EventList */

const ANCESTORS_SHOWN = 32;

/** @param {[string, unknown][]} pairs */
function definitions(pairs) {
  const list = h("dl", "");
  for (const [name, value] of pairs) {
    const lines = (Array.isArray(value) ? value : [value])
      .filter((line) => line !== undefined && line !== "");
    if (!lines.length) continue;
    const text = h("dd", "");
    for (const line of lines) text.append(h("div", "", `${line}`));
    list.append(h("dt", "", name), text);
  }
  return list;
}

class EventList {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    /** @type {VirtualList<Entry>} */
    this.list = new VirtualList(byId("events"), (event) => this.row(event));
    this.list.onArrows(() => view.chosen, (event) => view.choose(event));
    view.listeners.push(() => this.update());
  }

  update() {
    const { chosen, shown, process, record } = this.view;
    const all = counted(record.events.length, "event");
    byId("count").textContent =
      (shown.length < record.events.length ? `${shown.length.toLocaleString("en")} of ${all}` : all) +
      (process ? `, by process ${process.pid} and its descendants` : "");
    if (shown !== this.list.items) this.list.box.scrollTop = 0;
    this.list.show(shown);
    if (chosen) this.list.reveal(chosen);
    byId("detail").replaceChildren(
      ...(chosen ? this.detail(chosen) : [h("p", "dim", "Choose an event to see its detail.")]));
  }

  /** @param {Entry} event */
  row(event) {
    const verdict = verdictOf(event);
    const row = h("div", `row ${tone(event) || (event.kind === "finding" ? "echo" : "")}`,
      h("span", "dim", this.view.clock(event.time)),
      h("span", "who dim", event.name),
      h("span", "what", event.action),
      verdict ? h("span", "badge", verdict) : null);
    row.setAttribute("role", "option");
    row.setAttribute("aria-selected", `${event === this.view.chosen}`);
    row.addEventListener("click", () => this.view.choose(event));
    return row;
  }

  /** @param {Entry} event */
  detail(event) {
    const { process, detail } = event;
    const id = `${event.session}:${event.sequence}`;
    const verdict = verdictOf(event);
    const chain = ancestry(process);
    /** @type {[string, unknown][]} */
    const own = [
      ["time", this.view.moment(event.time)],
      ...Object.entries(detail),
      ["explain", `picket why ${id}`],
    ];
    /** @type {[string, unknown][]} */
    const actor = !process ? [] : [
      ["process", `${event.name}[${event.pid}]${process.user ? `, as ${process.user}` : ""}`],
      ["program", [process.path, process.script]],
      ["build id", process.build_id],
      ["started in", process.cwd],
      ["ancestry", [
        chain.length > ANCESTORS_SHOWN || chain[0].unseen ? "..." : "",
        ...chain.slice(-ANCESTORS_SHOWN).map((at) => `[${at.pid}] ${at.command}`),
      ]],
    ];
    return [
      h("h2", tone(event), verdict && `${verdict}: `, event.action),
      h("div", "columns", definitions(own), definitions(actor)),
    ];
  }
}
