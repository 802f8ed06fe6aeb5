// Puts the views together, and keeps them in step with the server and the address.

import { formatAddress, LIVE, readAddress, writeAddress } from "./address.js";
import * as api from "./api.js";
import { DiffView } from "./diff.js";
import { $, clearProblem, showProblem } from "./dom.js";
import { EntityList } from "./entities.js";
import { FindView } from "./find.js";
import { History } from "./history.js";
import { Inspector } from "./inspector.js";
import { bindKeys } from "./keys.js";
import { Legend } from "./legend.js";
import { MapView } from "./map.js";
import { Player } from "./player.js";
import { Scene } from "./scene.js";
import { Timeline } from "./timeline.js";
import { Transport } from "./transport.js";
import { WorldList } from "./worlds.js";

const TABS = ["inspector", "diff", "find"];
const POLL_MS = 2000;
/** During playback the canvases are drawn for every frame, and the panels of text this often. */
const PANEL_MS = 120;

class App {
  /** Undefined until first listed. */
  worlds;
  /** The selected entity's id. */
  selected;
  /** The ids that the search found, or undefined when there is no search. */
  matches;

  /** What the loaded ids start with, or undefined for no limit. */
  #prefix;
  #scheduled = false;
  #stale = true;
  #rendered = 0;
  #panels;
  /** The head of the open world as last listed, which the player may have passed since. */
  #listedHead;

  /** Asks for the canvases to be drawn again. */
  redraw = () => {
    if (!this.#scheduled) requestAnimationFrame((now) => this.#paint(now));
    this.#scheduled = true;
  };

  /** Asks for everything to be drawn again. */
  refresh = () => {
    this.#stale = true;
    this.redraw();
  };

  constructor() {
    this.player = new Player(this.refresh, () => {
      this.history.forget();
      this.#list();
    });
    this.scene = new Scene(this.player.state);
    this.history = new History(this.refresh);
    this.map = new MapView(this);
    this.entities = new EntityList(this);
    this.diff = new DiffView(this);
    this.find = new FindView(this);
    this.timeline = new Timeline(this);
    this.transport = new Transport(this);
    this.#panels = [new WorldList(this), this.entities, new Legend(this), new Inspector(this), this.diff, this.timeline];
    bindKeys(this);
    for (const tab of TABS) $(`tab-${tab}`).addEventListener("click", () => this.showTab(tab));
    $("problem-close").addEventListener("click", () => clearProblem());
    $("prefix").addEventListener("change", () => {
      const place = this.#place() ?? { ...readAddress(), world: this.player.world?.name };
      location.hash = formatAddress({ ...place, prefix: $("prefix").value || undefined });
    });
    addEventListener("hashchange", () => this.#go(readAddress()));
    // The first request must already carry a token given in the address.
    readAddress();
    this.#poll();
  }

  select(id) {
    this.selected = id;
    this.entities.reveal(id);
    this.refresh();
  }

  showTab(name) {
    for (const tab of TABS) {
      $(tab).hidden = tab !== name;
      $(`tab-${tab}`).ariaSelected = tab === name;
    }
    if (name === "diff") this.diff.open();
    if (name === "find") $("find-when").focus();
    this.refresh();
  }

  #paint(now) {
    const { player } = this;
    this.#scheduled = false;
    const playing = player.advance(now);
    if (this.#stale && (!(playing || player.live) || now - this.#rendered >= PANEL_MS)) {
      this.#stale = false;
      this.#rendered = now;
      for (const panel of this.#panels) panel.render();
      writeAddress(() => this.#place());
    }
    const gliding = this.map.draw(now);
    this.timeline.draw();
    this.transport.draw();
    if (playing || gliding || this.#stale) this.redraw();
  }

  #place() {
    const { world, tick, live } = this.player;
    return tick === undefined ? undefined : { world: world.name, tick: live ? LIVE : tick, entity: this.selected, prefix: this.#prefix };
  }

  async #go({ world: name, tick = "head", entity, prefix }) {
    const { player, worlds } = this;
    if (!worlds) return;
    const world = worlds.find((each) => (name === undefined ? each.parent === undefined : each.name === name)) ?? (name ? undefined : worlds[0]);
    if (world?.id !== player.world?.id || prefix !== this.#prefix) this.#open(world);
    if (prefix !== this.#prefix) $("prefix").value = prefix ?? "";
    this.#prefix = prefix;
    api.select(world?.name, prefix, entity);
    this.selected = entity;
    if (!world && name) showProblem(new Error(`There is no world “${name}”.`));
    if (tick === LIVE) player.follow();
    else if (world?.head !== undefined) await player.seek(tick);
    this.entities.render();
    this.select(this.selected);
  }

  #open(world) {
    this.player.open(world);
    this.#listedHead = undefined;
    this.scene.forget();
    this.history.forget();
    this.diff.clear();
    this.find.clear();
    this.timeline.clear();
    this.timeline.load();
    this.map.fit();
  }

  async #poll() {
    await this.#list();
    setTimeout(() => this.#poll(), POLL_MS);
  }

  async #list() {
    try {
      if (!document.hidden || !this.worlds) this.#adopt(await api.worlds());
      clearProblem(this);
    } catch (error) {
      showProblem(new Error(`${error.message.replace(/\.$/, "")}. Trying again…`), this);
    }
  }

  #adopt(worlds) {
    const { player } = this;
    const before = player.world;
    const after = worlds.find(({ name }) => name === before?.name);
    this.worlds = worlds;
    // A rewind, or a drop and an import, leaves the name on another world. A failover can take ticks back.
    const replaced = after && (after.id !== before.id || after.head < this.#listedHead);
    if (!after || replaced || player.blank || (before.head === undefined && after.head !== undefined)) {
      const place = (replaced && this.#place()) || readAddress();
      const inherited = replaced && player.tick <= after.fork_tick && worlds.find(({ name }) => name === after.parent)?.id === before.id;
      if (before) this.#open(undefined);
      this.#go(replaced && !inherited && place.tick !== LIVE ? { ...place, tick: "head" } : place);
    } else {
      this.#listedHead = after.head;
      if (player.tick > after.head) after.head = player.tick;
      player.world = after;
      this.timeline.load();
    }
    this.refresh();
  }
}

new App();
