// The state of a world at one tick, folded from recording lines.

/** The id under which the world's own components, its resources, are kept. */
export const RESOURCES = "";

const isNumber = (id) => /^\d+$/.test(id);

// Numbers first, by value; then the rest, with a trailing number also by value, so that u_2 precedes u_10.
function sortKey(id) {
  const padded = id.replace(/\d+/g, (digits) => String.fromCharCode(48 + digits.length) + digits);
  return (isNumber(id) ? "0" : "1") + padded;
}

export class State {
  /** The commit shown: tick, time, version, kind, inputs and meta. Undefined before the first frame. */
  commit;
  /** A Map from id to a Map from component name to JSON text. */
  entities = new Map();
  /** The events of the last delta. */
  events = [];
  /** Rises with every change, so that a view can tell whether it is stale. */
  revision = 0;

  #sorted = [];
  #unsorted = new Set();
  #watchers = [];

  /** Registers an object whose reset() and changed(events) follow frames and deltas. */
  watch(watcher) {
    this.#watchers.push(watcher);
  }

  value(id, component) {
    return this.entities.get(id)?.get(component);
  }

  /** Replaces everything with a frame, or with nothing. */
  reset(frame) {
    const { entities = new Map(), resources, ...commit } = frame ?? {};
    this.commit = frame && commit;
    for (const id of entities.keys()) if (!this.entities.has(id)) this.#unsorted.add(id);
    for (const id of this.entities.keys()) if (!entities.has(id)) this.#unsorted.add(id);
    if (resources?.size) entities.set(RESOURCES, resources);
    this.entities = entities;
    this.events = [];
    this.revision++;
    for (const watcher of this.#watchers) watcher.reset();
  }

  /** Applies a delta and returns the delta that undoes it. */
  apply({ events = [], ...commit }) {
    const undo = [];
    for (const { entity = RESOURCES, component, data } of events) {
      let components = this.entities.get(entity);
      if (!components) {
        this.entities.set(entity, (components = new Map()));
        this.#unsorted.add(entity);
      }
      undo.push({ entity, component, data: components.get(component) });
      if (data === undefined) components.delete(component);
      else components.set(component, data);
      if (components.size === 0) {
        this.entities.delete(entity);
        this.#unsorted.add(entity);
      }
    }
    const inverse = { ...this.commit, events: undo.reverse() };
    this.commit = { version: this.commit.version, ...commit };
    this.events = undo;
    this.revision++;
    for (const watcher of this.#watchers) watcher.changed(undo);
    return inverse;
  }

  /** The entities' ids in reading order. Only those that came or went since the last call are sorted afresh. */
  ids() {
    if (this.#unsorted.size > 0) {
      const kept = this.#sorted.filter(({ id }) => !this.#unsorted.has(id));
      for (const id of this.#unsorted) if (id !== RESOURCES && this.entities.has(id)) kept.push({ id, key: sortKey(id) });
      this.#sorted = kept.sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
      this.#unsorted.clear();
    }
    return this.#sorted.map(({ id }) => id);
  }
}
