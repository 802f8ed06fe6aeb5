// The net change between two positions, of one world or two.

import * as api from "./api.js";
import { narrowed } from "./difference.js";
import { $, counted, el, setOptions, setText, shorten } from "./dom.js";
import { VirtualList } from "./virtual.js";

const MOST_CHANGES = 100_000;

function fill(row, { entity, component, before, after }) {
  const verb = before === undefined ? "added" : after === undefined ? "removed" : "";
  const [was, is] = narrowed(before, after);
  row.title = `${shorten(before ?? "absent", 500)}\n${shorten(after ?? "absent", 500)}`;
  row.replaceChildren(
    el("div", "", el("span", "id clip", shorten(entity ?? "resource")), el("span", "rest clip", shorten(component)), el("span", "dim", verb)),
    el("div", "",
      was === undefined ? "" : el("span", "value before clip", shorten(was)),
      was === undefined || is === undefined ? "" : el("span", "dim", "→"),
      is === undefined ? "" : el("span", "value after clip", shorten(is))),
  );
}

/** A tick of this world may be one that another world lacks, and then that world's nearest stands in. */
function within(position, world) {
  if (!world || !/^\d+$/.test(position)) return position;
  if (BigInt(position) > world.head) return String(world.head);
  return BigInt(position) < world.first ? String(world.first) : position;
}

export class DiffView {
  /** The ticks last compared, where they were given as ticks of this world; the timeline shades them. */
  span;

  #app;
  #list;
  #request;

  constructor(app) {
    this.#app = app;
    this.#list = new VirtualList($("changes"), 46, fill, ({ entity }) => {
      app.select(entity);
      app.showTab("inspector");
    });
    this.#list.takeKeys();
    $("diff-other").addEventListener("change", () => this.compare());
    $("diff-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.compare();
    });
  }

  /** Forgets the previous world's comparison. */
  clear() {
    this.#request?.abort();
    this.#request = this.span = undefined;
    $("diff-from").value = $("diff-to").value = $("diff-other").value = "";
    setText($("diff-summary"), "");
    this.#list.show([]);
  }

  render() {
    const { worlds = [], player } = this.#app;
    const others = worlds.filter(({ name }) => name !== player.world?.name).map(({ name }) => [name, shorten(name, 60)]);
    setOptions($("diff-other"), [["", "this world"], ...others], $("diff-other").value);
  }

  /** On first sight, shows what the tick in view changed. */
  open() {
    const { tick, world } = this.#app.player;
    if (this.#request || tick === undefined) return;
    $("diff-from").value ||= tick > world.first ? tick - 1n : tick;
    $("diff-to").value ||= tick;
    this.compare();
  }

  /** Makes the tick in view one end of the comparison: "from" or "to". */
  pin(end) {
    const { tick } = this.#app.player;
    if (tick === undefined) return;
    $(`diff-${end}`).value = tick;
    this.compare();
    this.#app.showTab("diff");
  }

  async compare() {
    const { world } = this.#app.player;
    if (!world) return;
    this.#request?.abort();
    this.#request = new AbortController();
    const from = $("diff-from").value.trim() || "first";
    const other = $("diff-other").value || undefined;
    const to = within($("diff-to").value.trim() || "head", this.#app.worlds.find(({ name }) => name === other));
    setText($("diff-summary"), "Comparing…");
    this.#list.show([]);
    this.span = undefined;
    try {
      const changes = await api.get(world.name, "diff", { from, to, other, limit: MOST_CHANGES }, this.#request.signal);
      const entities = new Set(changes.map(({ entity }) => entity).filter(Boolean));
      const amount = `${changes.length === MOST_CHANGES ? "The first " : ""}${counted(changes.length, "change")}`;
      setText($("diff-summary"), `${amount} to ${counted(entities.size, "entity", "entities")}, from ${from} to ${to}${other ? ` of ${shorten(other, 60)}` : ""}`);
      this.#list.show(changes);
      if (!other && /^\d+$/.test(from) && /^\d+$/.test(to)) this.span = [BigInt(from), BigInt(to)];
    } catch (error) {
      if (error.name !== "AbortError") setText($("diff-summary"), error.message);
    }
    this.#app.redraw();
  }
}
