// Turns names and values into JSON, and refuses whatever the server would refuse later.
import { WorldstoreError } from "./error.js";

const MAX_VALUE_BYTES = 32 << 20;
const MAX_DEPTH = 512;
const MAX_NAME_BYTES = 1024;

/** Most names are like this, and need neither checks nor escapes. */
const PLAIN_NAME = /^[\w-]{1,64}$/;

/** Returns an id, or the name of a component or an actor, as JSON. */
export function quote(name: string): string {
  if (typeof name === "string" && PLAIN_NAME.test(name)) return `"${name}"`;
  if (typeof name !== "string" || name === "" || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw new WorldstoreError("invalid", `a name must be a string of 1 to ${MAX_NAME_BYTES} bytes: ${show(name)}`);
  }
  if (!name.isWellFormed() || /[\ufdd0-\ufdd3]/.test(name)) {
    throw new WorldstoreError("invalid", `the name ${show(name)} holds half a character, or a reserved one`);
  }
  return JSON.stringify(name);
}

/** Returns a value as JSON, where `null` means absent. The entity and the component are for errors. */
export function encode(value: unknown, entity: string | null, component: string): string {
  try {
    check(value, 0);
    const text = (JSON.stringify(value) as string | undefined) ?? "null";
    // A UTF-16 unit takes at most three bytes, so short texts need no counting.
    if (text.length * 3 > MAX_VALUE_BYTES && Buffer.byteLength(text) > MAX_VALUE_BYTES) {
      throw new RangeError(`the value is over ${MAX_VALUE_BYTES >> 20} MiB`);
    }
    return text;
  } catch (error) {
    const place = entity === null ? show(component) : `${show(component)} of entity ${show(entity)}`;
    throw new WorldstoreError(error instanceof RangeError ? "too_large" : "invalid", `${place}: ${(error as Error).message}`);
  }
}

/** Finds what JSON.stringify would lose without a word, or the server refuse. */
function check(value: unknown, depth: number): void {
  if (typeof value === "object" && value !== null && "toJSON" in value && typeof value.toJSON === "function") {
    value = (value.toJSON as () => unknown)();
  }
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new TypeError(`JSON has no ${value}`);
  } else if (typeof value === "string") {
    if (!value.isWellFormed()) throw new TypeError("a string holds half a character (a lone surrogate)");
  } else if (typeof value === "object") {
    if (value !== null) checkMembers(value, depth + 1);
  } else if (typeof value !== "boolean" && value !== undefined) {
    throw new TypeError(`JSON has no ${typeof value}`);
  }
}

function checkMembers(value: object, depth: number): void {
  if (depth > MAX_DEPTH) throw new TypeError(`the value contains itself, or is over ${MAX_DEPTH} levels deep`);
  if (Array.isArray(value)) {
    for (const item of value) check(item, depth);
    return;
  }
  if (value.constructor !== Object && (value instanceof Map || value instanceof Set || ArrayBuffer.isView(value))) {
    throw new TypeError(`JSON has no ${value.constructor.name}`);
  }
  for (const key of Object.keys(value)) {
    if (!key.isWellFormed()) throw new TypeError("a key holds half a character (a lone surrogate)");
    check((value as Record<string, unknown>)[key], depth);
  }
}

function show(name: unknown): string {
  return typeof name === "string" ? JSON.stringify(name.slice(0, 40)) : String(name);
}
