// The timeline: activity, thinned stretches, the playhead, and marks for tags, forks, restores, merges and upgrades.

import * as api from "./api.js";
import { $, Surface, clearProblem, counted, el, onScrub, shorten, showProblem, themed } from "./dom.js";
import { roundStep, shareOf, tickAt } from "./ticks.js";

const AXIS_HEIGHT = 16;
const BUCKETS = 240;
const MARK_COLOURS = { tag: "tag", restore: "restore", upgrade: "upgrade", merge: "merge", fork: "accent" };

const thinnedLabel = ({ every }) => (every ? `thinned, every ${every}` : "thinned to its tags");

const LANES = 3;
/** How far a label may stick out past either end of the timeline. */
const OVERHANG = 14;

/**
 * Finds room for a label at x, on either side of it, and notes it in lanes, which holds where each is
 * free from. A label keeps clear of the next mark if it can. With no room it is a stub that opens on hover.
 */
function place(lanes, x, width, next, end) {
  const sides = x + width < (next ?? Infinity) ? [false, true] : [true, false];
  for (const [lane, free] of lanes.entries()) {
    for (const leftwards of sides) {
      const left = leftwards ? x - width : x;
      if (left < free || left + width > end + OVERHANG) continue;
      lanes[lane] = left + width;
      return { lane, leftwards, width };
    }
  }
  return { lane: 0, leftwards: x > end / 2, width: 0 };
}

export class Timeline {
  /** {tick, kind, label}, in tick order. */
  marks = [];

  #app;
  #surface;
  #activity = { buckets: [], marks: [] };
  #tags = [];
  #loaded;
  #placed;
  /** The tick under the pointer while it is held down: the playhead goes there without waiting for the state. */
  #held;

  constructor(app) {
    this.#app = app;
    const node = $("timeline");
    this.#surface = new Surface($("activity"), app.refresh);
    onScrub(node, (share) => {
      const { world } = app.player;
      if (world?.head === undefined) return;
      const tick = tickAt(share, world.first, world.head);
      if (tick !== this.#held) app.player.seek((this.#held = tick));
      app.redraw();
    });
    node.addEventListener("lostpointercapture", () => {
      this.#held = undefined;
      app.redraw();
    });
    node.addEventListener("pointermove", ({ clientX }) => this.#showTip(clientX - node.getBoundingClientRect().left));
    node.addEventListener("pointerleave", () => ($("timeline-tip").hidden = true));
  }

  clear() {
    this.#activity = { buckets: [], marks: [] };
    this.#tags = [];
    this.#loaded = undefined;
  }

  /** Fetches the tags, and the activity if the history has changed. */
  async load() {
    const { world } = this.#app.player;
    if (world?.head === undefined) return;
    const extent = `${world.first} ${world.head}`;
    try {
      const [tags, [activity]] = await Promise.all([
        api.get(world.name, "tags"),
        extent === this.#loaded ? [this.#activity] : api.get(world.name, "activity", { buckets: BUCKETS }),
      ]);
      clearProblem(this);
      if (world.id !== this.#app.player.world?.id) return;
      [this.#tags, this.#activity, this.#loaded] = [tags, activity, extent];
      this.#app.player.spacing = activity.spacing;
      this.#app.refresh();
    } catch (error) {
      showProblem(error, this);
    }
  }

  /** Goes to the next mark in a direction. */
  jump(direction) {
    const { player } = this.#app;
    const mark = direction > 0 ? this.marks.find(({ tick }) => tick > player.tick) : this.marks.findLast(({ tick }) => tick < player.tick);
    if (mark) player.seek(mark.tick);
  }

  /** Lays out the marks' labels. */
  render() {
    const { player, worlds = [] } = this.#app;
    const { name, first, head, parent, fork_tick: forkTick } = player.world ?? {};
    this.marks = [
      ...this.#tags.map(({ tick, name: label }) => ({ tick, kind: "tag", label })),
      ...this.#activity.marks.map(({ tick, kind, version, who, reason }) => ({ tick, kind, who, label: (kind === "upgrade" ? `upgrade to v${version}` : kind) + (reason ? `: ${reason}` : "") })),
      ...(this.#activity.thinned ?? []).map((stretch) => ({ tick: stretch.from, kind: "thinned", label: thinnedLabel(stretch) })),
      ...worlds.filter((other) => name && other.parent === name).map((fork) => ({ tick: fork.fork_tick, kind: "fork", label: `fork ${fork.name}` })),
      ...(parent === undefined ? [] : [{ tick: forkTick, kind: "fork", label: `forked from ${parent}` }]),
    ].filter(({ tick }) => tick >= first && tick <= head).sort((a, b) => Number(a.tick - b.tick));

    const xs = this.marks.map(({ tick }) => Math.round(this.#xOf(tick)));
    const placed = this.marks.map(({ label, tick }, i) => `${label} ${tick} ${xs[i]}`).join("\n");
    if (placed === this.#placed) return;
    this.#placed = placed;

    const lanes = Array(LANES).fill(-OVERHANG);
    $("marks").replaceChildren(...this.marks.map(({ tick, kind, label, who }, i) => {
      const x = xs[i];
      const { lane, leftwards, width } = place(lanes, x, Math.min(200, 14 + 6.2 * label.length), xs[i + 1], this.#surface.width);
      const node = el("button", `mark ${kind} ${leftwards ? "leftwards" : ""}`, shorten(label));
      node.title = `${label} at tick ${tick}${who ? `, by ${who}` : ""}`;
      node.style.left = `${x + (leftwards ? 1 : -1)}px`;
      node.style.setProperty("--lane", lane);
      node.style.setProperty("--width", `${width}px`);
      node.addEventListener("click", () => player.seek(tick));
      return node;
    }));
    $("marks").style.setProperty("--lanes", Math.max(1, lanes.findLastIndex((free) => free > -OVERHANG) + 1));
  }

  draw() {
    const { player, diff } = this.#app;
    const pen = this.#surface.begin();
    if (player.world?.head === undefined) return;
    const { width } = this.#surface;
    const floor = this.#surface.height - AXIS_HEIGHT;
    const playhead = this.#xOf(this.#held ?? player.tick ?? player.world.head);
    pen.fillStyle = themed("ground");
    pen.fillRect(0, 0, width, floor);

    // The few busiest buckets go off the top, or the first tick, which spawns everything, would flatten the rest.
    const { buckets } = this.#activity;
    const counts = buckets.map(({ events }) => events).filter(Boolean).sort((a, b) => b - a);
    const scale = 1.15 * counts[Math.floor(counts.length / 40)];
    for (const { from, to, events } of buckets) {
      if (events === 0) continue;
      const left = Math.round(this.#xOf(from) - this.#tickWidth() / 2);
      const right = Math.round(this.#xOf(to) + this.#tickWidth() / 2);
      const height = Math.max(1, Math.min(1, events / scale) * floor);
      pen.fillStyle = themed(left <= playhead ? "accent" : "bar");
      pen.globalAlpha = left <= playhead ? 0.42 : 0.8;
      pen.fillRect(left, floor - height, Math.max(1, right - left - 1), height);
    }
    pen.globalAlpha = 0.35;
    pen.fillStyle = themed("dim");
    for (const { from, to } of this.#activity.thinned ?? []) {
      for (let x = Math.round(this.#xOf(from)); x < this.#xOf(to); x += 5) pen.fillRect(x, 0, 1, floor);
    }
    if (diff.span && !$("diff").hidden) {
      pen.globalAlpha = 0.2;
      pen.fillStyle = themed("merge");
      pen.fillRect(this.#xOf(diff.span[0]), 0, this.#xOf(diff.span[1]) - this.#xOf(diff.span[0]), floor);
    }
    pen.globalAlpha = 0.8;
    for (const { tick, kind } of this.marks) {
      pen.fillStyle = themed(MARK_COLOURS[kind] ?? "dim");
      pen.fillRect(Math.round(this.#xOf(tick)) - 1, 0, 2, floor);
    }
    pen.globalAlpha = 1;
    this.#drawAxis(pen, floor);
    pen.fillStyle = themed("text");
    pen.fillRect(Math.round(playhead) - 1, 0, 2, floor + 3);
    pen.fill(new Path2D(`M${Math.round(playhead) - 5} 0h10l-5 7z`));
  }

  #drawAxis(pen, floor) {
    const { first, head } = this.#app.player.world;
    const { width } = this.#surface;
    const labelWidth = pen.measureText(String(head)).width;
    const step = BigInt(Math.round(roundStep(Math.max(1, (Number(head - first) * (labelWidth + 60)) / Math.max(1, width)))));
    const label = (tick, x, align) => {
      pen.textAlign = align;
      pen.fillText(String(tick), x, floor + 13);
    };
    pen.fillStyle = themed("dim");
    label(first, 0, "left");
    label(head, width, "right");
    for (let tick = (first / step + 1n) * step; tick < head; tick += step) {
      const x = this.#xOf(tick);
      if (Math.min(x, width - x) > 1.5 * labelWidth + 10) label(tick, x, "center");
    }
  }

  #xOf(tick) {
    const { first, head } = this.#app.player.world;
    return 1 + shareOf(tick, first, head) * (this.#surface.width - 2);
  }

  #tickWidth() {
    const { first, head } = this.#app.player.world;
    return this.#surface.width / Math.max(1, Number(head - first));
  }

  #showTip(x) {
    const { world } = this.#app.player;
    if (world?.head === undefined) return;
    const tick = tickAt(Math.max(0, x / this.#surface.width), world.first, world.head);
    const bucket = this.#activity.buckets.find(({ from, to }) => from <= tick && tick <= to);
    const tip = $("timeline-tip");
    const where = bucket?.to > bucket?.from ? ` in ${bucket.from} to ${bucket.to}` : "";
    tip.textContent = `tick ${tick}${bucket ? `\n${counted(bucket.events, "event")}${where}` : ""}`;
    const stretch = this.#activity.thinned?.find(({ from, to }) => from <= tick && tick <= to);
    if (stretch) tip.textContent += `\n${thinnedLabel(stretch)}`;
    tip.hidden = false;
    tip.style.left = `${Math.max(0, Math.min(x - tip.offsetWidth / 2, this.#surface.width - tip.offsetWidth))}px`;
  }
}
