// The build joins these files into one script. Recorded text reaches the page only through h().
/* exported h, byId, visible, counted, VirtualList */
"use strict";

/** Controls, and characters that hide or reorder the text around them. */
const INVISIBLE = new RegExp("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]|\\ufffd([0-9a-f]{2})", "gu");

/**
 * Spells such characters as bytes, as the terminal report does. picket's JSON writes a byte that is
 * not UTF-8 as U+FFFD and two digits.
 * @param {string} text
 */
function visible(text) {
  return text.replace(INVISIBLE, (character, byte) =>
    byte
      ? `\\x${byte}`
      : Array.from(new TextEncoder().encode(character))
        .map((code) => `\\x${code.toString(16).padStart(2, "0")}`)
        .join(""));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string | null)} children
 */
function h(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

const ROW_HEIGHT = 22;

/**
 * A list of any length, which creates elements only for the visible rows.
 * @template Item
 */
class VirtualList {
  /**
   * @param {HTMLElement} box
   * @param {(item: Item) => HTMLElement} makeRow
   */
  constructor(box, makeRow) {
    this.box = box;
    this.makeRow = makeRow;
    /** @type {Item[]} */
    this.items = [];
    this.sheet = box.appendChild(h("div", ""));
    box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
  }

  /** @param {Item[]} items */
  show(items) {
    this.items = items;
    this.sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const first = Math.floor(this.box.scrollTop / ROW_HEIGHT);
    const last = first + Math.ceil(this.box.clientHeight / ROW_HEIGHT) + 1;
    this.sheet.replaceChildren(...this.items.slice(first, last).map((item, index) => {
      const row = this.makeRow(item);
      row.style.top = `${(first + index) * ROW_HEIGHT}px`;
      return row;
    }));
  }

  /** @param {Item} item */
  reveal(item) {
    const top = this.items.indexOf(item) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.box;
    if (top >= 0 && (top < scrollTop || top + ROW_HEIGHT > scrollTop + clientHeight)) {
      this.box.scrollTop = top - ROW_HEIGHT * Math.floor(clientHeight / ROW_HEIGHT / 2);
    }
    this.draw();
  }

  /**
   * Lets the up and down keys move from the current item to its neighbours.
   * @param {() => Item | null} current
   * @param {(item: Item) => void} choose
   */
  onArrows(current, choose) {
    this.box.addEventListener("keydown", (press) => {
      const step = Number(press.key === "ArrowDown") - Number(press.key === "ArrowUp");
      const item = current();
      const next = step && this.items[item ? this.items.indexOf(item) + step : 0];
      if (!next) return;
      press.preventDefault();
      choose(next);
      this.reveal(next);
    });
  }
}
