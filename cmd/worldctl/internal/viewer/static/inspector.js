// The inspector: the selected entity's components, a plot of one of its numbers, and its history.
// With nothing selected it shows the world's resources, and the inputs and meta of the tick.

import { $, counted, el, setText, shorten } from "./dom.js";
import { children, scalars, typeOf, unquote } from "./json.js";
import { Plot } from "./plot.js";
import { RESOURCES } from "./state.js";
import { Field } from "./survey.js";
import { countUpTo } from "./ticks.js";
import { VirtualList } from "./virtual.js";

/** How many members of one object or array are laid out until the user asks for more. */
const PAGE = 100;
const LONGEST_TEXT = 10_000;

// Acts on the press and not the click, since playback may replace the button before it is released.
function button(className, label, title, act) {
  const node = el("button", className, label);
  node.type = "button";
  node.title = title;
  node.addEventListener("pointerdown", act);
  node.addEventListener("click", ({ detail }) => detail === 0 && act());
  return node;
}

export class Inspector {
  #app;
  #plot;
  #list;
  /** The Field that the user chose to plot. */
  #chosen;
  #plotted;
  #liveliest = {};
  #pages = new Map();
  #shown = [];
  #revealed = [];

  constructor(app) {
    this.#app = app;
    this.#plot = new Plot(app);
    this.#list = new VirtualList($("history"), 22, (row, event) => this.#fillEvent(row, event), ({ tick }) => app.player.seek(tick));
    this.#list.takeKeys();
    $("deselect").addEventListener("click", () => app.select(undefined));
  }

  render() {
    const { player, history, selected } = this.#app;
    history.cover(player.world, selected, player.tick);
    if ($("inspector").hidden) return;
    setText($("subject"), selected ?? "Resources");
    $("deselect").hidden = selected === undefined;

    const chosen = this.#chosen?.component;
    const stillThere = this.#chosen && (history.base.has(chosen) || history.records.some(({ component }) => component === chosen));
    this.#plotted = stillThere ? this.#chosen : this.#liveliestField();
    const showing = [player.state.revision, selected, this.#plotted?.id];
    if (showing.some((part, i) => part !== this.#shown[i])) this.#renderComponents();
    this.#shown = showing;
    this.#plot.show(this.#plotted);

    // While live, the history is always a moment behind. In an outage it says how far it goes.
    const range = history.partial || history.failing ? ` in ticks ${history.from} to ${history.to}` : "";
    setText($("history-count"), history.from === undefined ? "" : counted(history.records.length, "event") + range);
    this.#list.show(history.records);
    const revealing = [player.tick, history.generation, history.from, history.covers(player.tick)];
    if (revealing.some((part, i) => part !== this.#revealed[i])) this.#list.reveal(countUpTo(history.records, player.tick) - 1, true);
    this.#revealed = revealing;
  }

  /** The number most worth plotting unasked: one that changes, and by preference not a coordinate. */
  #liveliestField() {
    const { history: { records, base, generation }, scene } = this.#app;
    if (this.#liveliest.generation === generation && this.#liveliest.field) return this.#liveliest.field;
    const candidates = new Map();
    const stride = Math.ceil(records.length / 2000);
    const sample = records.filter((_, i) => i % stride === 0).map(({ component, data }) => [component, data]);
    for (const [component, data] of [...base, ...sample]) {
      if (data === undefined || data.length > LONGEST_TEXT) continue;
      for (const [keys, text] of scalars(data)) {
        if (typeOf(text) !== "number") continue;
        const field = new Field(component, keys);
        if (!candidates.has(field.id)) candidates.set(field.id, { field, values: new Set() });
        candidates.get(field.id).values.add(text);
      }
    }
    const spatial = ({ component }) => scene.survey.sources.some((source) => source.uses(component));
    const interest = ({ field, values }) => (values.size > 2 && spatial(field) ? 2.5 : values.size);
    const [best] = [...candidates.values()].sort((a, b) => interest(b) - interest(a));
    this.#liveliest = { generation, field: best?.field };
    return best?.field;
  }

  #renderComponents() {
    const { player: { state }, selected = RESOURCES } = this.#app;
    const components = state.entities.get(selected) ?? new Map();
    const changed = new Set(state.events.filter(({ entity }) => entity === selected).map(({ component }) => component));
    const row = (className, name, value) => el("div", `component ${className}`, el("span", "name", name), el("div", "", value));
    const rows = [...components.keys()].sort().map((name) =>
      row(changed.has(name) ? "changed" : "", name, this.#value(components.get(name), new Field(name, []), true)));
    if (rows.length === 0 && state.commit) {
      rows.push(el("p", "dim", selected === RESOURCES
        ? "None at this tick. Choose an entity on the map or in the list to inspect it."
        : `It does not exist at tick ${state.commit.tick}.`));
    }
    for (const name of selected === RESOURCES ? ["inputs", "meta"] : []) {
      const text = state.commit?.[name];
      if (text !== undefined) rows.push(row("note", `tick's ${name}`, this.#value(text, new Field(name, []), false)));
    }
    $("components").replaceChildren(...rows);
  }

  #value(text, field, plottable) {
    const type = typeOf(text);
    if (type === "number" && plottable) {
      const node = button("number", shorten(text, LONGEST_TEXT), `Plot ${field.label}`, () => {
        this.#chosen = field;
        this.#app.refresh();
      });
      node.ariaPressed = field.id === this.#plotted?.id;
      return node;
    }
    if (type === "string") {
      const string = unquote(text);
      const refers = string !== RESOURCES && string !== this.#app.selected && this.#app.player.state.entities.has(string);
      if (refers) return button("reference", string, "Inspect this entity", () => this.#app.select(string));
      return el("span", "string", `"${shorten(string, LONGEST_TEXT)}"`);
    }
    const inner = [...children(text)];
    if (inner.length === 0) return el("span", type === "object" || type === "array" ? "dim" : type, text);

    const count = this.#pages.get(field.id) ?? PAGE;
    const nodes = inner.slice(0, count).map(([key, child]) => {
      const value = this.#value(child, new Field(field.component, [...field.keys, key]), plottable);
      return el("div", value.className === "fields" ? "field nested" : "field", el("span", "key", key), value);
    });
    if (inner.length > count) {
      nodes.push(button("reference", `${inner.length - count} more`, "Show more", () => {
        this.#pages.set(field.id, count * 4);
        this.#renderComponents();
      }));
    }
    return el("div", "fields", ...nodes);
  }

  #fillEvent(row, { tick, component, data, actor }) {
    const now = this.#app.player.tick;
    row.classList.toggle("future", tick > now);
    row.ariaSelected = tick === now;
    row.title = shorten(`${component} ${data ?? "removed"}`, 1000);
    row.replaceChildren(
      el("span", "tick", String(tick)),
      el("span", "name clip", shorten(component)),
      el("span", "value clip", data === undefined ? el("span", "before", "removed") : shorten(data)),
      actor ? el("span", "actor clip", shorten(actor)) : "",
    );
  }
}
