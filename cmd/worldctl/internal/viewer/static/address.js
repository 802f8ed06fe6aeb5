// The page's address, #world=arena&tick=120&entity=7, so that what is in view can be shared as a link.
// The tick may be any position, or "live".

import { setToken } from "./api.js";

export const LIVE = "live";

export function formatAddress(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value !== undefined))}`;
}

/** Reads {world, tick, entity}. A token in the address is kept for this tab and taken out of it. */
export function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  if (parameters.has("token")) {
    setToken(parameters.get("token"));
    parameters.delete("token");
    history.replaceState(null, "", `#${parameters}`);
  }
  const read = (key) => parameters.get(key) || undefined;
  return { world: read("world"), tick: read("tick"), entity: read("entity") };
}

let pending;

/** Writes the address that place() gives, a little later: browsers limit how often it may change. */
export function writeAddress(place) {
  pending ??= setTimeout(() => {
    pending = undefined;
    const current = place();
    if (current && formatAddress(current) !== location.hash) history.replaceState(null, "", formatAddress(current));
  }, 350);
}
