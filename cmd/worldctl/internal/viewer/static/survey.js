// Looks over a state to find what the map can use, with no configuration: which components hold
// coordinates, which fields could colour entities, and what kind of thing each entity is.

import { children, dig, plain, scalars, typeOf } from "./json.js";
import { RESOURCES } from "./state.js";

const AXES = [["x", "y"], ["X", "Y"], ["x", "z"], ["X", "Z"]];
const PLACE_NAME = /pos|loc|transl|transform|coord/i;
const VECTOR_NAME = /vel|speed|dir|accel|force|scale|size|target|goal|rot/i;
const SIDE_NAMES = [/^(team|faction|clan|guild|side$)/i, /^owner/i];
/** Components that many kinds of entity have, and that so name none. */
const COMMON_NAME = /^(childof|name|team|faction|side|owner|health|hp|mana|gold|velocity|rotation|target|inventory|cargo|cooldown|order)$/i;
const NUMBERED_ID = /^(\p{L}{2,})(?:[-_:#/ ]\d+)+$/u;
/** Values are read up to this many characters, so that one huge component cannot stall the page. */
const LONGEST_VALUE = 20_000;

export const UNKNOWN_KIND = "entity";

/** A component and the keys that lead into its value. */
export class Field {
  constructor(component, keys) {
    this.component = component;
    this.keys = keys;
    this.id = JSON.stringify([component, ...keys]);
    this.label = [component, ...keys].join(".");
  }

  /** The field's JSON text among an entity's components, or undefined. */
  read(components) {
    return dig(components?.get(this.component), this.keys);
  }
}

/** Somewhere that entities keep coordinates. */
class Source {
  constructor(x, y, label) {
    Object.assign(this, { x, y, label, id: x.id + y.id });
  }

  uses(component) {
    return component === this.x.component || component === this.y.component;
  }

  /** An entity's [x, y], or undefined if it has no finite pair. */
  read(components) {
    const point = [Number(this.x.read(components)), Number(this.y.read(components))];
    return Number.isFinite(point[0]) && Number.isFinite(point[1]) ? point : undefined;
  }
}

const isNumber = (text) => text !== undefined && typeOf(text) === "number";

function* sourcesIn(component, text, keys = []) {
  if (text[0] !== "{" || keys.length > 2) return;
  const inner = children(text);
  for (const [x, y] of AXES) {
    if (!isNumber(inner.get(x)) || !isNumber(inner.get(y))) continue;
    const label = [component, ...keys].join(".") + (/z/i.test(y) ? ` (${x}, ${y})` : "");
    yield new Source(new Field(component, [...keys, x]), new Field(component, [...keys, y]), label);
  }
  for (const [key, child] of inner) yield* sourcesIn(component, child, [...keys, key]);
}

export class Survey {
  /** The places to find coordinates, likeliest first. */
  sources = [];
  /** The scalars that components hold. */
  fields = [];
  /** The field that says whose side an entity is on, if any does. */
  side;

  #state;
  #holders = new Map();

  constructor(state) {
    this.#state = state;
    const samples = new Map();
    for (const [id, components] of state.entities) {
      if (id === RESOURCES) continue;
      for (const [name, text] of components) {
        const seen = this.#holders.get(name) ?? 0;
        this.#holders.set(name, seen + 1);
        if (seen === 0) samples.set(name, []);
        if (seen < 8 && text.length < LONGEST_VALUE) samples.get(name).push(text);
      }
    }

    const sources = new Map();
    const fields = new Map();
    for (const [name, texts] of samples) {
      for (const text of texts) {
        for (const source of sourcesIn(name, text)) sources.set(source.id, source);
        for (const [keys] of scalars(text, 2)) {
          const field = new Field(name, keys);
          fields.set(field.id, field);
        }
      }
    }
    // A table imported without grouping its columns has x and y as components of their own.
    for (const [x, y] of AXES) {
      if (!samples.get(x)?.some(isNumber) || !samples.get(y)?.some(isNumber)) continue;
      const source = new Source(new Field(x, []), new Field(y, []), `${x}, ${y}`);
      sources.set(source.id, source);
    }

    const likelihood = ({ label }) => Number(PLACE_NAME.test(label)) - 2 * Number(VECTOR_NAME.test(label));
    const holders = (source) => this.#holders.get(source.x.component);
    this.sources = [...sources.values()].sort((a, b) => likelihood(b) - likelihood(a) || holders(b) - holders(a));
    this.fields = [...fields.values()].sort((a, b) => a.label.localeCompare(b.label)).slice(0, 300);
    this.side = SIDE_NAMES.flatMap((pattern) =>
      this.fields.filter(({ component, keys }) => [component, ...keys].some((name) => pattern.test(name))))[0];
  }

  /** Whether any entity had this component when the survey was made. */
  knows(component) {
    return this.#holders.has(component);
  }

  /** What an entity is: the rarest component that can say so, else the word that its id starts with. */
  kindOf(id, components, source) {
    let kind;
    let best = Infinity;
    let scalar;
    let scalarCount = 0;
    for (const [name, text] of components) {
      if (source?.uses(name) || COMMON_NAME.test(name)) continue;
      if (text[0] !== "{" && text !== "true") {
        scalar = name;
        scalarCount++;
        continue;
      }
      // Between two that are equally rare, a marker is the likelier name.
      const score = (this.#holders.get(name) ?? 0) - Number(text === "{}") / 2;
      if (score < best || (score === best && name < kind)) [kind, best] = [name, score];
    }
    // Several bare numbers or strings are the columns of a table, and none of them names the row.
    return kind ?? (scalarCount === 1 ? scalar : undefined) ?? NUMBERED_ID.exec(id)?.[1] ?? UNKNOWN_KIND;
  }

  /** Whose an entity is: its side, else its ancestors' side, else its topmost ancestor. */
  sideOf(components) {
    let ancestor;
    for (let depth = 0; components && depth < 16; depth++) {
      const side = this.side?.read(components);
      if (side !== undefined && side !== '""') return plain(side);
      if (!components.has("ChildOf")) break;
      ancestor = plain(components.get("ChildOf"));
      components = this.#state.entities.get(ancestor);
    }
    return this.side ? undefined : ancestor;
  }
}
