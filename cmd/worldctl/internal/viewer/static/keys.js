// The keyboard, and the dialog that lists it.

import { $, el } from "./dom.js";
import { BACKWARD, FORWARD } from "./player.js";

const LABELS = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

export function bindKeys(app) {
  const { player, transport, entities, timeline, diff } = app;
  const stride = ({ shiftKey }) => (shiftKey ? 10 : 1);
  // Each row is a description, then its keys with their actions.
  const bindings = [
    ["Play or pause", { " ": () => (player.direction !== 0 || player.live ? player.pause() : player.play(FORWARD)) }],
    ["Play backwards, pause, play forwards", { j: () => player.play(BACKWARD), k: () => player.pause(), l: () => player.play(FORWARD) }],
    ["Step one commit, or ten with Shift", { ArrowLeft: (event) => player.step(-stride(event)), ArrowRight: (event) => player.step(stride(event)) }],
    ["First tick, head", { Home: () => player.seek("first"), End: () => player.seek("head") }],
    ["Previous or next mark on the timeline", { ",": () => timeline.jump(BACKWARD), ".": () => timeline.jump(FORWARD) }],
    ["Half or double the speed", { "-": () => transport.setSpeed(player.speed / 2), "+": () => transport.setSpeed(player.speed * 2) }],
    ["Follow live", { v: () => transport.toggleLive() }],
    ["Go to a tick, a tag or a time", { g: () => $("tick").focus() }],
    ["Search the entities", { "/": () => $("search").select() }],
    ["Previous or next entity", { ArrowUp: () => entities.move(-1), ArrowDown: () => entities.move(1) }],
    ["Deselect", { Escape: () => app.select(undefined) }],
    ["Diff from this tick, or to it", { "[": () => diff.pin("from"), "]": () => diff.pin("to") }],
    ["Inspector, diff", { i: () => app.showTab("inspector"), d: () => app.showTab("diff") }],
    ["Find when a condition first holds", { w: () => app.showTab("find") }],
    ["Fit the map", { f: () => app.map.fit() }],
    ["This list", { "?": () => $("help").showModal() }],
  ];

  const actions = new Map(bindings.flatMap(([, keys]) => Object.entries(keys)));
  actions.set("=", actions.get("+"));
  $("help-keys").append(...bindings.flatMap(([description, keys]) => [
    el("dt", "", ...Object.keys(keys).map((key) => el("kbd", "", LABELS[key] ?? (key.length === 1 ? key.toUpperCase() : key)))),
    el("dd", "", description),
  ]));
  $("help-open").addEventListener("click", () => $("help").showModal());

  // A control used by pointer gives the keyboard back, so that Space plays and does not press it again.
  document.addEventListener("click", ({ target, detail }) => detail > 0 && target.closest("button, a")?.blur());
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    // Some layouts type brackets with AltGr, which reads as Ctrl and Alt together.
    if (event.metaKey || event.ctrlKey !== event.altKey || document.querySelector("dialog[open]")) return;
    if (target.matches("input, select")) {
      if (key === "Escape") target.blur();
      return;
    }
    const action = actions.get(key.length === 1 ? key.toLowerCase() : key);
    if (!action || (key === " " && target.matches("button"))) return;
    event.preventDefault();
    action(event);
  });
}
