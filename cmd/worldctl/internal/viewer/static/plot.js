// A plot of one number over an entity's history. It is drawn in steps, because a value holds until it changes.

import { $, Surface, onScrub, rounded, setText, shorten, themed } from "./dom.js";
import { dig } from "./json.js";
import { RESOURCES } from "./state.js";
import { countUpTo, shareOf, tickAt } from "./ticks.js";

const PADDING = 15;

export class Plot {
  #app;
  #surface;
  #field;
  #records;
  /** {tick, text, value}; the value is NaN while the number is absent. */
  #points = [];
  #hover;

  constructor(app) {
    this.#app = app;
    const canvas = $("plot");
    this.#surface = new Surface(canvas, () => this.#draw());
    onScrub(canvas, (share) => app.player.seek(tickAt(share, ...this.#span())));
    const hover = (share) => {
      this.#hover = share;
      this.#draw();
    };
    canvas.addEventListener("pointermove", ({ offsetX }) => hover(Math.min(1, Math.max(0, offsetX / this.#surface.width))));
    canvas.addEventListener("pointerleave", () => hover(undefined));
  }

  /** Plots a Field, or hides. */
  show(field) {
    const { records, base, from } = this.#app.history;
    if (field?.id !== this.#field?.id || records !== this.#records) {
      const changes = records.filter(({ component }) => component === field?.component);
      if (base.has(field?.component) && changes[0]?.tick !== from) changes.unshift({ tick: from, data: base.get(field.component) });
      this.#points = changes.map(({ tick, data }) => {
        const text = dig(data, field.keys);
        return { tick, text, value: Number.isFinite(Number(text)) ? Number(text) : NaN };
      });
    }
    this.#field = field;
    this.#records = records;
    $("plot-frame").hidden = !field || this.#app.history.from === undefined;
    this.#draw();
  }

  /** The ticks from the number's first value to its last, so that a short life fills the plot. */
  #span() {
    const { from, to } = this.#app.history;
    const last = this.#points.at(-1);
    return [this.#points[0]?.tick ?? from, last && last.text === undefined ? last.tick : to];
  }

  #draw() {
    const { history, player, selected = RESOURCES } = this.#app;
    if (!this.#field || history.from === undefined || player.tick === undefined) return;
    const [from, to] = this.#span();
    const pen = this.#surface.begin();
    const { width, height } = this.#surface;
    let [low, high] = [Infinity, -Infinity];
    for (const { value } of this.#points) if (!Number.isNaN(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    const xOf = (tick) => shareOf(tick, from, to) * (width - 1);
    const yOf = (value) => PADDING + (height - 2 * PADDING) * (high > low ? (high - value) / (high - low) : 0.5);

    pen.fillStyle = themed("ground");
    pen.fillRect(0, 0, width, height);
    const line = new Path2D();
    const area = new Path2D();
    this.#points.forEach(({ tick, value }, i) => {
      if (Number.isNaN(value)) return;
      const [x, y, end] = [xOf(tick), yOf(value), xOf(this.#points[i + 1]?.tick ?? to)];
      if (Number.isFinite(this.#points[i - 1]?.value)) line.lineTo(x, y);
      else line.moveTo(x, y);
      line.lineTo(end, y);
      area.rect(x, y, end - x, height - y);
    });
    pen.fillStyle = pen.strokeStyle = themed("tag");
    pen.lineWidth = 1.5;
    pen.lineJoin = "round";
    pen.stroke(line);
    pen.globalAlpha = 0.1;
    pen.fill(area);
    pen.globalAlpha = 1;

    pen.fillStyle = themed("dim");
    if (low <= high) pen.fillText(rounded(high), 4, 11);
    if (low < high) pen.fillText(rounded(low), 4, height - 4);
    pen.textAlign = "right";
    pen.fillText(`ticks ${from} to ${to}`, width - 4, height - 4);
    const tick = this.#hover === undefined ? player.tick : tickAt(this.#hover, from, to);
    if (this.#hover !== undefined) pen.fillRect(xOf(tick), 0, 1, height - PADDING);
    pen.fillStyle = themed("accent");
    if (player.tick >= from && player.tick <= to) pen.fillRect(xOf(player.tick), 0, 1, height - PADDING);

    // The pointer is always inside the loaded ticks. The tick in view may not be, so its reading is the state's.
    const text = this.#hover === undefined
      ? this.#field.read(player.state.entities.get(selected))
      : this.#points[countUpTo(this.#points, tick) - 1]?.text;
    setText($("plot-name"), shorten(this.#field.label));
    setText($("plot-reading"), text === undefined ? "" : `${shorten(text, 40)} at tick ${tick}`);
  }
}
