// The searchable list of entities.

import * as api from "./api.js";
import { $, dot, el, setText, shorten, showProblem } from "./dom.js";
import { plain } from "./json.js";
import { UNKNOWN_KIND } from "./survey.js";
import { VirtualList } from "./virtual.js";

/** A pattern that finds a word in any letter case. */
const finder = (word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");

function mentions(id, components, pattern) {
  if (pattern.test(id)) return true;
  for (const [name, text] of components) if (pattern.test(name) || pattern.test(text)) return true;
  return false;
}

export class EntityList {
  #app;
  #list;

  constructor(app) {
    this.#app = app;
    this.#list = new VirtualList($("entities"), 24, (row, id) => this.#fill(row, id), (id) => app.select(id));
    $("search").addEventListener("input", () => {
      $("entities").scrollTop = 0;
      app.refresh();
    });
    $("search").addEventListener("keydown", ({ key }) => {
      if (key !== "Enter" && key !== "ArrowDown") return;
      $("entities").focus();
      this.#choose($("search").value.trim());
    });
  }

  render() {
    const { state } = this.#app.player;
    const patterns = $("search").value.split(/\s+/).filter(Boolean).map(finder);
    const all = state.ids();
    const found = patterns.length === 0 ? all : all.filter((id) => patterns.every((pattern) => mentions(id, state.entities.get(id), pattern)));
    this.#app.matches = found === all ? undefined : new Set(found);
    setText($("entity-count"), (found === all ? "" : `${found.length.toLocaleString("en")} of `) + all.length.toLocaleString("en"));
    // Those found by their id come before those found by a value.
    const byID = new Set(found === all ? [] : found.filter((id) => patterns.every((pattern) => pattern.test(id))));
    this.#list.show(byID.size === 0 ? found : [...byID, ...found.filter((id) => !byID.has(id))]);
  }

  /** Selects the entity with exactly this id, at its first tick if it is not there now; or else the first found. */
  async #choose(id) {
    const { player } = this.#app;
    const { world } = player;
    let birth;
    if (id && world?.head !== undefined && !player.state.entities.has(id)) {
      try {
        [birth] = await api.get(world.name, "history", { entity: id, limit: 1 });
      } catch (error) {
        // Text that cannot be an id is still a search.
        if (error.code !== "invalid") return showProblem(error);
      }
      if (world.id !== player.world?.id || id !== $("search").value.trim()) return;
      if (birth) await player.seek(birth.tick);
    }
    this.render();
    const chosen = birth || this.#list.items.includes(id) ? id : this.#list.items[0];
    if (chosen !== undefined) this.#app.select(chosen);
  }

  /** Selects the entity some rows away from the selected one. */
  move(rows) {
    const { items } = this.#list;
    const index = items.indexOf(this.#app.selected);
    this.#app.select(items[index < 0 ? 0 : Math.min(items.length - 1, Math.max(0, index + rows))]);
  }

  reveal(id) {
    const index = this.#list.items.indexOf(id);
    if (index >= 0) this.#list.reveal(index);
  }

  #fill(row, id) {
    const { player, scene, selected } = this.#app;
    const components = player.state.entities.get(id) ?? new Map();
    const sprite = scene.sprites.get(id);
    const name = components.get("Name") ?? components.get("name");
    const kind = scene.survey.kindOf(id, components, scene.source);
    const about = name?.[0] === '"' ? plain(name) : kind === UNKNOWN_KIND ? "" : kind;
    row.ariaSelected = id === selected;
    row.replaceChildren(dot(sprite && scene.colourOf(sprite)), el("span", "id clip", shorten(id)), el("span", "rest clip", shorten(about)));
  }
}
