// The page's address, #world=arena&tick=120&entity=7, so that what is in view can be shared as a link.
// The tick may be any position, or "live".

import { setToken } from "./api.js";

export const LIVE = "live";

export function formatAddress(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value !== undefined))}`;
}

/** The address as last read or written. Any other is the user's, and its hashchange is still to come. */
let known;

/** Reads {world, tick, entity, prefix}. A token in the address is kept for this tab and taken out of it. */
export function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (parameters.has("token")) {
    // A + reads as a space, which no token has.
    setToken(parameters.get("token").replaceAll(" ", "+"));
    parameters.delete("token");
    history.replaceState(null, "", `#${parameters}`);
  }
  known = location.hash;
  const read = (key) => parameters.get(key) || undefined;
  // So does the + of a time's zone.
  const tick = read("tick")?.replace(/(:\d\d(?:\.\d+)?) (\d\d:\d\d)$/, "$1+$2");
  return { world: read("world"), tick, entity: read("entity"), prefix: read("prefix") };
}

let pending;

/** Writes the address that place() gives, a little later: browsers limit how often it may change. */
export function writeAddress(place) {
  pending ??= setTimeout(() => {
    pending = undefined;
    const current = place();
    if (!current || location.hash !== known || formatAddress(current) === known) return;
    history.replaceState(null, "", formatAddress(current));
    known = location.hash;
  }, 350);
}
