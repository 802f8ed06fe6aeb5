// The first tick at which a condition holds.

import * as api from "./api.js";
import { $, counted, el, setText, shorten } from "./dom.js";
import { VirtualList } from "./virtual.js";

function fill(row, { entity, component, data, actor }) {
  row.title = shorten(data ?? "removed", 500);
  row.replaceChildren(
    el("span", "id clip", shorten(entity ?? "resource")),
    el("span", "clip", shorten(component)),
    el("span", "value rest clip", shorten(data ?? "removed")),
    actor === undefined ? "" : el("span", "actor clip", shorten(actor)),
  );
}

export class FindView {
  #app;
  #list;
  #request;

  constructor(app) {
    this.#app = app;
    this.#list = new VirtualList($("found"), 24, fill, ({ entity }) => {
      app.select(entity);
      app.showTab("inspector");
    });
    this.#list.takeKeys();
    $("find-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#find();
    });
  }

  /** Ends a search, and forgets what it found. */
  clear() {
    this.#request?.abort();
    setText($("find-summary"), "");
    this.#list.show([]);
  }

  async #find() {
    const { player } = this.#app;
    if (!player.world) return;
    this.clear();
    this.#request = new AbortController();
    const [when, from, only] = ["when", "from", "only"].map((name) => $(`find-${name}`).value.trim() || undefined);
    const bisect = $("find-bisect").checked;
    setText($("find-summary"), "Searching…");
    try {
      const [found] = await api.get(player.world.name, "find", { when, from, only, bisect }, this.#request.signal);
      if (!found) return setText($("find-summary"), bisect ? "No match: it is false at the head." : "No match.");
      setText($("find-summary"), `Tick ${found.tick}, with ${counted(found.events.length, "event")}`);
      this.#list.show(found.events);
      player.pause();
      await player.seek(found.tick);
    } catch (error) {
      if (error.name !== "AbortError") setText($("find-summary"), error.message);
    }
  }
}
