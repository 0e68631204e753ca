// The folding process tree. Choosing a process narrows the events to it and its descendants.
/* exported Tree */

const DEPTH_INDENTED = 14;

class Tree {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    /** @type {Entry | null} The event whose process was last scrolled into view. */
    this.revealed = null;
    /** @type {VirtualList<Process>} */
    this.list = new VirtualList(byId("tree"), (process) => this.row(process));
    this.list.onArrows(() => view.process, (process) => view.focus(process));
    this.list.box.addEventListener("keydown", ({ key }) => {
      if (view.process && (key === "ArrowLeft" || key === "ArrowRight")) {
        this.fold([view.process], key === "ArrowLeft");
      }
    });
    byId("fold-all").addEventListener("click", () => this.fold(view.record.processes, true));
    byId("unfold-all").addEventListener("click", () => this.fold(view.record.processes, false));
    view.listeners.push(() => this.follow());
    this.fold([], false);
  }

  /**
   * @param {Process[]} processes
   * @param {boolean} folded
   */
  fold(processes, folded) {
    for (const process of processes) process.folded = folded;
    const rows = [];
    // A stack, since a chain of execs can be deeper than calls may nest.
    const waiting = this.view.record.processes.filter((process) => !process.parent).reverse();
    for (let process; (process = waiting.pop());) {
      rows.push(process);
      if (process.folded) continue;
      for (const child of process.children.slice().reverse()) waiting.push(child);
    }
    this.list.show(rows);
  }

  follow() {
    const { chosen } = this.view;
    if (chosen && chosen.process && chosen !== this.revealed) {
      this.fold(ancestry(chosen.process).slice(0, -1), false);
      this.list.reveal(chosen.process);
    }
    this.revealed = chosen;
    this.list.draw();
  }

  /** @param {Process} process */
  row(process) {
    const { view } = this;
    const denied = process.folded ? process.deniedBelow : process.denied;
    const marked = view.process || (view.chosen && view.chosen.process);
    const fold = h("span", "fold dim", process.children.length ? (process.folded ? "▸" : "▾") : "");
    const row = h("div", "row", fold,
      h("span", "what", process.replaced ? h("span", "dim", "becomes ") : null, process.command),
      denied ? h("span", "badge denied", `${denied} denied`) : h("span", "dim", `${process.pid}`));
    row.style.paddingLeft = `${6 + 10 * Math.min(process.depth, DEPTH_INDENTED)}px`;
    row.title = visible(`[${process.pid}] ${process.command}`);
    row.setAttribute("role", "treeitem");
    row.setAttribute("aria-level", `${process.depth + 1}`);
    row.setAttribute("aria-selected", `${process === marked}`);
    if (process.children.length) row.setAttribute("aria-expanded", `${!process.folded}`);
    row.addEventListener("click", (click) => {
      if (click.target === fold && process.children.length) this.fold([process], !process.folded);
      else view.focus(view.process === process ? null : process);
    });
    return row;
  }
}

/**
 * From the outermost ancestor down to the process itself.
 * @param {Process | null} process
 */
function ancestry(process) {
  const chain = [];
  for (let at = process; at; at = at.parent) chain.push(at);
  return chain.reverse();
}
