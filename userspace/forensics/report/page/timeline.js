// Events over time, counted into columns, with a lane of its own for each denial and alert.
/* exported Timeline */

const LANES = [
  { label: "Denied", key: "denied" },
  { label: "Alerts, secrets", key: "warned" },
  { label: "Processes", key: "process" },
  { label: "Changes", key: "change" },
  { label: "Reads", key: "read" },
  { label: "Network", key: "network" },
];
const [LANE_HEIGHT, LABEL_WIDTH, END_MARGIN, COLUMN_WIDTH, CLICK_REACH] = [21, 112, 12, 3, 8];
const TICK_STEPS_MS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5,
  72e5, 216e5, 432e5, 864e5,
];

/** @param {Entry} event */
function laneOf(event) {
  const key = tone(event) || event.kind;
  return LANES.findIndex((lane) => lane.key === key);
}

class Timeline {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("chart"));
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    /** @type {{from: number, to: number} | null} In pixels, while the reader drags. */
    this.drag = null;
    this.width = 1;
    view.listeners.push(() => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    byId("zoom-in").addEventListener("click", () => this.scale(0.5, this.centre()));
    byId("zoom-out").addEventListener("click", () => this.scale(2, this.centre()));
    byId("zoom-all").addEventListener("click", () => view.zoom(view.whole.from, view.whole.to));
    this.listen();
  }

  listen() {
    const { canvas } = this;
    canvas.addEventListener("wheel", (wheel) => {
      wheel.preventDefault();
      if (wheel.shiftKey || Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) {
        this.pan((wheel.deltaX || wheel.deltaY) / this.width);
      } else {
        this.scale(Math.exp(wheel.deltaY / 400), this.timeAt(wheel.offsetX));
      }
    }, { passive: false });
    canvas.addEventListener("keydown", (press) => {
      const step = Number(press.key === "ArrowRight") - Number(press.key === "ArrowLeft");
      if (step) this.pan(step / 5);
    });
    canvas.addEventListener("pointerdown", (pointer) => {
      canvas.setPointerCapture(pointer.pointerId);
      this.drag = { from: pointer.offsetX, to: pointer.offsetX };
    });
    canvas.addEventListener("pointermove", (pointer) => {
      if (!this.drag) return;
      this.drag.to = pointer.offsetX;
      this.draw();
    });
    canvas.addEventListener("pointerup", (pointer) => this.release(pointer));
    canvas.addEventListener("pointercancel", () => { this.drag = null; });
  }

  /** @param {PointerEvent} pointer */
  release(pointer) {
    if (!this.drag) return;
    const [left, right] = [this.drag.from, pointer.offsetX].sort((a, b) => a - b);
    this.drag = null;
    if (right - left > COLUMN_WIDTH) {
      this.view.zoom(this.timeAt(left), this.timeAt(right));
      return;
    }
    const lane = Math.floor(pointer.offsetY / LANE_HEIGHT);
    let [nearest, distance] = [this.view.chosen, CLICK_REACH];
    for (const event of this.view.shown) {
      const apart = Math.abs(this.xOf(event.time) - left);
      if (apart < distance && laneOf(event) === lane) [nearest, distance] = [event, apart];
    }
    if (nearest && distance < CLICK_REACH) this.view.choose(nearest);
    else this.draw();
  }

  /** Returns the time to zoom on: that of the chosen event if it is visible. */
  centre() {
    const { chosen, range: { from, to } } = this.view;
    return chosen && chosen.time >= from && chosen.time <= to ? chosen.time : (from + to) / 2;
  }

  /**
   * @param {number} factor
   * @param {number} fixed  The time that stays in its place.
   */
  scale(factor, fixed) {
    const { from, to } = this.view.range;
    this.view.zoom(fixed - (fixed - from) * factor, fixed + (to - fixed) * factor);
  }

  /** @param {number} share  The fraction of the width to move by. */
  pan(share) {
    const { from, to } = this.view.range;
    this.view.zoom(from + (to - from) * share, to + (to - from) * share);
  }

  /** @param {number} time */
  xOf(time) {
    const { from, to } = this.view.range;
    return LABEL_WIDTH + (time - from) / (to - from) * this.width;
  }

  /** @param {number} x */
  timeAt(x) {
    const { from, to } = this.view.range;
    return from + Math.min(Math.max((x - LABEL_WIDTH) / this.width, 0), 1) * (to - from);
  }

  /** @param {string} name  A colour of page.css. */
  setColour(name) {
    this.pen.fillStyle = getComputedStyle(this.canvas).getPropertyValue(`--${name}`);
  }

  draw() {
    const { canvas, pen, view } = this;
    const height = LANES.length * LANE_HEIGHT;
    this.width = Math.max(canvas.clientWidth - LABEL_WIDTH - END_MARGIN, 1);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    if (this.drag) {
      this.setColour("chosen");
      pen.fillRect(this.drag.from, 0, this.drag.to - this.drag.from, height);
    }
    this.drawAxis(height);
    if (view.chosen && view.chosen.time >= view.range.from) {
      this.setColour("text");
      pen.fillRect(Math.floor(this.xOf(view.chosen.time)), 0, 1, height);
    }
    const columns = LANES.map(() => new Uint32Array(Math.ceil(this.width / COLUMN_WIDTH) + 1));
    for (const event of view.shown) {
      const lane = laneOf(event);
      if (lane >= 0) columns[lane][Math.floor((this.xOf(event.time) - LABEL_WIDTH) / COLUMN_WIDTH)]++;
    }
    columns.forEach((counts, lane) => this.drawLane(counts, lane));
    byId("range").textContent = `${view.clock(view.range.from)} to ${view.clock(view.range.to)} UTC`;
  }

  /** @param {number} height */
  drawAxis(height) {
    const { pen, view } = this;
    const { from, to } = view.range;
    const least = (to - from) / this.width * 100;
    const step = TICK_STEPS_MS.find((ms) => ms >= least) || Math.ceil(least / 864e5) * 864e5;
    const offset = view.record.origin % step;
    const [start, end] = step < 1e3 ? [11, 23] : step < 36e5 ? [11, 19] : [5, 16];
    for (let time = Math.ceil((from + offset) / step) * step - offset; time < to; time += step) {
      const x = Math.round(this.xOf(time));
      const label = view.moment(time).slice(start, end).replace("T", " ");
      const half = pen.measureText(label).width / 2;
      this.setColour("line");
      pen.fillRect(x, 0, 1, height + 3);
      this.setColour("dim");
      if (x + half < this.canvas.clientWidth) pen.fillText(label, x - half, height + 14);
    }
  }

  /**
   * @param {Uint32Array} counts
   * @param {number} lane
   */
  drawLane(counts, lane) {
    const { pen } = this;
    const { key, label } = LANES[lane];
    const marked = key === "denied" || key === "warned";
    const base = (lane + 1) * LANE_HEIGHT;
    const most = Math.log1p(Math.max(...counts, 4));
    this.setColour("line");
    pen.fillRect(LABEL_WIDTH, base - 1, this.width, 1);
    this.setColour(marked ? key : "dim");
    pen.fillText(label, 12, base - 6);
    this.setColour(marked ? key : "bars");
    counts.forEach((count, column) => {
      if (!count) return;
      const x = LABEL_WIDTH + column * COLUMN_WIDTH;
      const tall = Math.max(4, (LANE_HEIGHT - 4) * Math.log1p(count) / most);
      if (marked) this.drawMark(x + 1, base - LANE_HEIGHT / 2, key === "denied");
      else pen.fillRect(x, base - 1 - tall, COLUMN_WIDTH - 1, tall);
    });
  }

  /**
   * A diamond for a denial and a dot for the rest, so that colour is not the only difference.
   * @param {number} x
   * @param {number} y
   * @param {boolean} denied
   */
  drawMark(x, y, denied) {
    const { pen } = this;
    pen.beginPath();
    if (denied) {
      for (const [across, down] of [[0, -7], [6, 0], [0, 7], [-6, 0]]) pen.lineTo(x + across, y + down);
    } else {
      pen.arc(x, y, 4.5, 0, 2 * Math.PI);
    }
    pen.fill();
  }
}
