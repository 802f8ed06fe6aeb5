// The events of the selected entity, or of the resources. A long history is held as a window that
// follows the tick shown.

import * as api from "./api.js";
import { showProblem } from "./dom.js";
import { RESOURCES } from "./state.js";

const WINDOW = 20_000;

export class History {
  /** In tick order. Replaced, never changed, so a view can cache on it. */
  records = [];
  /** The ticks that the records cover; undefined until they have loaded. */
  from;
  to;

  #onChange;
  #world;
  #entity;
  #request;
  /** Whether the window ends because it is full, and not because the history does. */
  #full = false;
  #trail = {};

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** Whether there are events outside the window. */
  get partial() {
    return this.#full || this.from > this.#world?.first;
  }

  forget() {
    this.#request?.abort();
    this.#request = this.#world = this.from = this.to = undefined;
    this.records = [];
    this.#full = false;
  }

  /** Loads whatever is needed to cover a tick of an entity. */
  cover(world, entity = RESOURCES, tick = undefined) {
    if (world?.name !== this.#world?.name || entity !== this.#entity) this.forget();
    this.#world = world;
    this.#entity = entity;
    if (tick === undefined || this.#request) return;
    if (this.from === undefined) {
      this.#load(world.first);
    } else if (tick < this.from || (tick > this.to && this.#full)) {
      const from = tick - (this.to - this.from) / 2n;
      this.#load(from > world.first ? from : world.first);
    } else if (!this.#full && world.head > this.to) {
      this.#load(this.to + 1n, true);
    }
  }

  /** Where a Source placed the entity after each tick that moved it: {tick, version, point}. */
  trail(source) {
    if (this.#trail.records !== this.records || this.#trail.source !== source.id) {
      const components = new Map();
      const points = [];
      for (const { tick, version, component, data } of this.records) {
        if (!source.uses(component)) continue;
        components.set(component, data);
        if (points.at(-1)?.tick === tick) points.pop();
        points.push({ tick, version, point: source.read(components) });
      }
      this.#trail = { records: this.records, source: source.id, points };
    }
    return this.#trail.points;
  }

  async #load(from, extending = false) {
    const kept = extending ? this.records : [];
    const request = (this.#request = new AbortController());
    const { name, head } = this.#world;
    const limit = Math.max(1, WINDOW - kept.length);
    try {
      const subject = this.#entity === RESOURCES ? { resources: true } : { entity: this.#entity };
      const loaded = await api.get(name, "history", { ...subject, from, to: head, limit }, request.signal);
      this.#full = loaded.length === limit;
      this.records = kept.concat(loaded);
      if (!extending) this.from = from;
      this.to = this.#full ? loaded.at(-1).tick : head;
    } catch (error) {
      // The request stays in place, so that a failure is not repeated for every frame.
      showProblem(error);
      return;
    }
    // Following a live world, ask a few times a second and not for every tick.
    setTimeout(() => {
      if (this.#request === request) this.#request = undefined;
      this.#onChange();
    }, 250);
    this.#onChange();
  }
}
