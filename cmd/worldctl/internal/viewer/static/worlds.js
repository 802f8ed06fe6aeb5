// The worlds, each with its forks beneath it, and the heading of the one that is open.

import { formatAddress } from "./address.js";
import { $, el, setText } from "./dom.js";

/** Yields [world, depth], parents before their forks. */
function* family(worlds, parents, depth) {
  for (const world of parents) {
    yield [world, depth];
    yield* family(worlds, worlds.filter(({ parent }) => parent === world.name), depth + 1);
  }
}

function entry(world, depth, current) {
  const link = el("a", "",
    depth > 0 ? el("span", "branch") : "",
    el("span", "clip", world.name),
    el("span", "rest", world.head === undefined ? "empty" : `${world.first} – ${world.head}`));
  link.href = formatAddress({ world: world.name });
  link.title = depth > 0 ? `${world.name}, forked from ${world.parent} at tick ${world.fork_tick}` : world.name;
  link.ariaCurrent = current;
  link.style.setProperty("--depth", Math.min(depth, 8));
  return el("li", "", link);
}

export class WorldList {
  #app;
  #shown = [];

  constructor(app) {
    this.#app = app;
  }

  render() {
    const { worlds = [], player: { world } } = this.#app;
    const facts = world?.head === undefined ? [] : [`ticks ${world.first} to ${world.head}`, `version ${world.version}`];
    if (world?.parent !== undefined) facts.push(`forked from ${world.parent} at ${world.fork_tick}`);
    setText($("world-name"), world?.name ?? "");
    setText($("world-facts"), facts.join("  ·  "));
    document.title = world ? `${world.name} · worldstore` : "worldstore";

    const showing = [world?.name, ...worlds.flatMap(({ name, parent, first, head }) => [name, parent, first, head])];
    if (showing.length === this.#shown.length && showing.every((part, i) => part === this.#shown[i])) return;
    // The open world's head may move at every tick; leave the list alone under the pointer, so that a click lands.
    if (showing[0] === this.#shown[0] && $("worlds").matches(":hover")) return;
    this.#shown = showing;
    const names = new Set(worlds.map(({ name }) => name));
    const roots = worlds.filter(({ parent }) => !names.has(parent));
    $("worlds").replaceChildren(...[...family(worlds, roots, 0)].map(([each, depth]) => entry(each, depth, each.name === world?.name)));
  }
}
