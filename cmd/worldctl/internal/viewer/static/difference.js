// Where two JSON texts differ, in few enough words for one row.

import { elements, members } from "./json.js";

const MOST_PLACES = 20;
/** Each level reads its text again, so a very deep value is compared as text from here down. */
const DEEPEST = 8;
/** How much of two long texts' common start is kept before the first difference. */
const CONTEXT = 8;

function commonStart(a, b) {
  let same = 0;
  while (same < a.length && a[same] === b[same]) same++;
  return same;
}

/** Yields [step, before, after] for the parts of two objects or two arrays. */
function* parts(before, after) {
  if (before[0] === "{") {
    const [was, is] = [members(before), members(after)];
    for (const key of new Set([...was.keys(), ...is.keys()])) yield [`.${key}`, was.get(key), is.get(key)];
    return;
  }
  const [was, is] = [elements(before), elements(after)];
  const start = commonStart(was, is);
  // Without the common end, an insertion is one difference and not one for every element after it.
  while (Math.min(was.length, is.length) > start && was.at(-1) === is.at(-1)) [was, is].forEach((side) => side.pop());
  for (let i = start; i < Math.max(was.length, is.length); i++) yield [`[${i}]`, was[i], is[i]];
}

function* places(path, before, after, depth) {
  if (before === after) return;
  if (before === undefined || after === undefined) {
    yield [path, before, after];
  } else if (depth < DEEPEST && before[0] === after[0] && "{[".includes(before[0])) {
    for (const [step, was, is] of parts(before, after)) yield* places(path + step, was, is, depth + 1);
  } else {
    const skipped = commonStart(before, after) - CONTEXT;
    const shown = (text) => (skipped > 2 * CONTEXT ? `…${text.slice(skipped)}` : text);
    yield [path, shown(before), shown(after)];
  }
}

/** The two sides without what they share, such as ["x 15", "x 20"]. A side with nothing of its own is undefined. */
export function narrowed(before, after) {
  const sides = [[], []];
  for (const [path, ...texts] of places("", before, after, 0)) {
    const label = path && `${path.replace(/^\./, "")} `;
    texts.forEach((text, i) => text !== undefined && sides[i].push(label + text));
    if (sides.some((side) => side.length >= MOST_PLACES)) break;
  }
  return sides.map((side) => side.join("  ") || undefined);
}
