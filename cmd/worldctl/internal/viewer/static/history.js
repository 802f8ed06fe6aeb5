// The events of the selected entity, or of the resources. A long history is held as a window of whole
// ticks that follows the tick shown.

import * as api from "./api.js";
import { clearProblem, showProblem } from "./dom.js";
import { RESOURCES } from "./state.js";
import { countUpTo } from "./ticks.js";

const WINDOW = 20_000;
/** Following a live world, ask a few times a second and not for every tick. */
const REST_MS = 250;
const RETRY_MS = 1000;

export class History {
  /** In tick order. Replaced, never changed, so a view can cache on it. */
  records = [];
  /** A Map from component to text: what the entity had as the window begins, which no record need mention. */
  base = new Map();
  /** The ticks that the records cover; undefined until they have loaded. */
  from;
  to;
  /** Rises whenever the records become another entity's or another world's. */
  generation = 0;
  /** Whether the last request failed. It is repeated until one succeeds. */
  failing = false;

  #onChange;
  #world;
  #entity;
  #tick;
  #request;
  /** Whether the last answer ended because it was full, and not because the history did. */
  #full = false;
  #trail = {};

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** Whether there are events outside the window. */
  get partial() {
    return this.#full || this.records.length >= WINDOW || this.from > this.#world?.first;
  }

  forget() {
    this.#request?.abort();
    this.#request = this.#world = this.from = this.to = undefined;
    this.records = [];
    this.base = new Map();
    this.#full = false;
    this.generation++;
  }

  covers(tick) {
    return tick >= this.from && tick <= this.to;
  }

  /** Loads whatever is needed to cover a tick of an entity. */
  cover(world, entity = RESOURCES, tick = undefined) {
    if (world?.id !== this.#world?.id || entity !== this.#entity || this.from < world?.first) this.forget();
    [this.#world, this.#entity, this.#tick] = [world, entity, tick];
    if (tick === undefined || tick < world.first || this.#request) return;
    if (this.from === undefined) {
      this.#load(world.first);
    } else if (tick < this.from || (tick > this.to && this.#full)) {
      const from = tick - (this.to - this.from) / 2n;
      this.#load(from > world.first ? from : world.first);
    } else if (!this.#full && world.head > this.to && (tick > this.to || this.records.length < WINDOW)) {
      this.#load(this.to + 1n, true);
    }
  }

  /** Where a Source placed the entity after each tick that moved it: {tick, version, point}. */
  trail(source) {
    if (this.#trail.records !== this.records || this.#trail.source !== source.id) {
      const components = new Map(this.base);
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
    const request = (this.#request = new AbortController());
    const { name, first, head } = this.#world;
    const entity = this.#entity === RESOURCES ? undefined : this.#entity;
    const ask = (route, query) => api.get(name, route, { entity, from, ...query }, request.signal);
    const events = (to, limit) => ask("history", { resources: entity ? undefined : true, "as-written": true, to, limit });
    try {
      const [frame] = extending || from === first ? [] : await ask("play", { to: from });
      let loaded = await events(head, WINDOW);
      const full = loaded.length === WINDOW;
      // The limit may have cut the last tick short, so it is left out, or loaded whole if it is the only one.
      let to = full ? loaded.at(-1).tick - 1n : head;
      if (to < from) [to, loaded] = [from, await events(from)];
      // In a gap between commits, the server starts at the one before.
      loaded = loaded.filter(({ tick }) => tick >= from && tick <= to);

      if (!extending) {
        this.base = (entity ? frame?.entities?.get(entity) : frame?.resources) ?? new Map();
        [this.from, this.records] = [from, []];
      }
      [this.to, this.#full, this.records] = [to, full, this.records.concat(loaded)];
      this.#trim();
      this.failing = false;
      clearProblem(this);
    } catch (error) {
      if (request.signal.aborted) return;
      this.failing = true;
      showProblem(error, this);
    }
    setTimeout(() => {
      if (this.#request === request) this.#request = undefined;
      this.#onChange();
    }, this.failing ? RETRY_MS : REST_MS);
    this.#onChange();
  }

  /** Folds the oldest ticks into the base until the window fits, but never the tick shown. */
  #trim() {
    const oldest = this.records.at(-WINDOW)?.tick;
    const from = oldest < this.#tick ? oldest : this.#tick;
    if (oldest === undefined || !(from > this.from)) return;
    const count = countUpTo(this.records, from - 1n);
    for (const { component, data } of this.records.slice(0, count)) {
      if (data === undefined) this.base.delete(component);
      else this.base.set(component, data);
    }
    [this.from, this.records] = [from, this.records.slice(count)];
  }
}
