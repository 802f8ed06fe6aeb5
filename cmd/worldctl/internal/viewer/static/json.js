// Exact JSON. JSON.parse rounds numbers past 2^53, rewrites 1.10 and reorders keys, so component
// values stay as the text that the server sent, and ticks are BigInts. The input is always the
// server's own compact, valid JSON, which is why nothing here validates or skips whitespace.

const QUOTE = 34;
const COMMA = 44;
const BACKSLASH = 92;

const opens = (code) => code === 123 || code === 91;
const closes = (code) => code === 125 || code === 93;

function endOfString(text, at) {
  for (at++; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) return at + 1;
    if (code === BACKSLASH) at++;
  }
  throw new SyntaxError("the server's answer was cut short");
}

function endOfValue(text, at) {
  let depth = 0;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = endOfString(text, at);
      continue;
    }
    if (depth === 0 && (code === COMMA || closes(code))) break;
    if (opens(code)) depth++;
    else if (closes(code)) depth--;
    at++;
  }
  return at;
}

/** The string that the JSON text of a string stands for. */
export function unquote(text) {
  return text.includes("\\") ? JSON.parse(text) : text.slice(1, -1);
}

/** The members of an object's text, in order, as a Map from key to text. */
export function members(text) {
  const found = new Map();
  for (let at = 1; at < text.length - 1; ) {
    const colon = endOfString(text, at);
    const end = endOfValue(text, colon + 1);
    found.set(unquote(text.slice(at, colon)), text.slice(colon + 1, end));
    at = end + 1;
  }
  return found;
}

/** The text of each element of an array's text. */
export function elements(text) {
  const found = [];
  for (let at = 1; at < text.length - 1; ) {
    const end = endOfValue(text, at);
    found.push(text.slice(at, end));
    at = end + 1;
  }
  return found;
}

/** One of object, array, string, number and literal. */
export function typeOf(text) {
  switch (text[0]) {
    case "{": return "object";
    case "[": return "array";
    case '"': return "string";
    case "t": case "f": case "n": return "literal";
    default: return "number";
  }
}

/** The members of an object or the elements of an array, as a Map from key to text. Empty for a scalar. */
export function children(text) {
  if (text[0] === "{") return members(text);
  return new Map(text[0] === "[" ? elements(text).map((element, i) => [String(i), element]) : []);
}

/** The text found by following keys into a value, or undefined. */
export function dig(text, keys) {
  for (const key of keys) {
    if (text === undefined) break;
    text = children(text).get(key);
  }
  return text;
}

/** The first few scalars of a value, as [keys, text], down to a depth. */
export function* scalars(text, depth = 3, keys = []) {
  if (!opens(text.charCodeAt(0))) {
    yield [keys, text];
  } else if (depth > 0) {
    for (const [key, child] of [...children(text)].slice(0, 16)) yield* scalars(child, depth - 1, [...keys, key]);
  }
}

/** A scalar as people read it: a string without its quotes, anything else as written. */
export function plain(text) {
  return text[0] === '"' ? unquote(text) : text;
}

const TICK_KEYS = new Set(["tick", "first", "head", "fork_tick", "from", "to"]);
const VALUE_KEYS = new Set(["data", "before", "after", "inputs", "meta", "keep_components"]);

/** Decodes one of the API's objects: ticks become BigInts, users' values stay text, and null is undefined. */
export function record(text) {
  const decoded = {};
  for (const [key, value] of members(text)) {
    if (value === "null") continue;
    if (TICK_KEYS.has(key)) decoded[key] = BigInt(value);
    else if (VALUE_KEYS.has(key)) decoded[key] = value;
    else if (key === "resources") decoded[key] = members(value);
    else if (key === "entities") decoded[key] = new Map([...members(value)].map(([id, all]) => [id, members(all)]));
    else if (value[0] === "[") decoded[key] = elements(value).map(record);
    else decoded[key] = value[0] === '"' ? unquote(value) : JSON.parse(value);
  }
  return decoded;
}
