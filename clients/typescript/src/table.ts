import { isDeepStrictEqual } from "node:util";
import { WorldstoreError } from "./error.js";
import { encode } from "./values.js";

/** A world as the server gives it. */
export interface State {
  /** -1 in a world that has no ticks. */
  tick: number;
  version: number;
  /** Components by name, by entity id. */
  entities: Record<string, Record<string, unknown>>;
  resources: Record<string, unknown>;
}

/** A world as a game hands it over. Whatever it lacks is removed. */
export interface Frame {
  entities: Readonly<Record<string, object>> | ReadonlyMap<string, object>;
  /** If left out, the resources stay as they are. */
  resources?: object;
}

/** One component to set or remove. An entity exists for as long as it has a component. */
export interface Change {
  /** Null for a resource. */
  entity: string | null;
  component: string;
  /** Null removes the component. */
  data: unknown;
}

/** An entity's id, or null for the resources. */
export type Id = string | null;

/** A change, with its values as JSON. */
export interface Edit {
  entity: Id;
  component: string;
  before: string;
  after: string;
}

export const ABSENT = "null";

export function toChange({ entity, component, after }: Edit): Change {
  return { entity, component, data: JSON.parse(after) };
}

/** Whether an edit does more than respell a value. The server stores no other. */
export function changesValue({ before, after }: Edit): boolean {
  return !isDeepStrictEqual(JSON.parse(before), JSON.parse(after));
}

/** The JSON of every value of a world, by which changes are found. */
export class Table {
  readonly #rows = new Map<Id, Map<string, string>>();

  /** Returns the edit that gives a component a value. It may change nothing. */
  edit(entity: Id, component: string, value: unknown): Edit {
    const before = this.#rows.get(entity)?.get(component) ?? ABSENT;
    return { entity, component, before, after: encode(value, entity, component) };
  }

  /** Returns the edits that leave an entity with just these components. */
  diffEntity(entity: Id, components: object): Edit[] {
    if (typeof components !== "object" || components === null || Symbol.iterator in components) {
      throw new WorldstoreError("invalid", `the components of ${JSON.stringify(entity)} must be the properties of an object`);
    }
    const edits = Object.entries(components).map(([component, value]) => this.edit(entity, component, value));
    for (const component of this.#rows.get(entity)?.keys() ?? []) {
      if (!Object.hasOwn(components, component)) edits.push(this.edit(entity, component, null));
    }
    return edits.filter((edit) => edit.before !== edit.after);
  }

  /** Returns the edits that lead to a frame, for the entities that are wanted. */
  diff({ entities, resources }: Frame, wanted: (entity: Id) => boolean = () => true): Edit[] {
    const rows = new Map<Id, object>(entities instanceof Map ? entities : Object.entries(entities));
    if (resources) rows.set(null, resources);
    for (const entity of this.#rows.keys()) {
      if (entity !== null && !rows.has(entity)) rows.set(entity, {});
    }
    return [...rows].flatMap(([entity, components]) => (wanted(entity) ? this.diffEntity(entity, components) : []));
  }

  /** Makes the wanted entities as they are in a frame, and returns what that changed. */
  adopt(frame: Frame, wanted?: (entity: Id) => boolean): Edit[] {
    const edits = this.diff(frame, wanted);
    for (const edit of edits) this.apply(edit);
    return edits;
  }

  apply({ entity, component, after }: Edit): void {
    let row = this.#rows.get(entity);
    if (!row) this.#rows.set(entity, (row = new Map<string, string>()));
    if (after !== ABSENT) row.set(component, after);
    else row.delete(component);
    if (row.size === 0) this.#rows.delete(entity);
  }
}
