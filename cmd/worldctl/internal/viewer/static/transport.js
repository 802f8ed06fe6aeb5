// The playback controls, and the line that describes the commit shown.

import { $, setText } from "./dom.js";
import { BACKWARD, FORWARD } from "./player.js";

const FASTEST = 1e9;

export class Transport {
  #app;

  constructor(app) {
    this.#app = app;
    const { player } = app;
    const press = (id, act) => $(id).addEventListener("click", act);
    press("to-first", () => player.seek("first"));
    press("to-head", () => player.seek("head"));
    press("step-back", () => player.step(BACKWARD));
    press("step", () => player.step(FORWARD));
    press("play-back", () => this.toggle(BACKWARD));
    press("play", () => this.toggle(FORWARD));
    press("live", () => this.toggleLive());
    $("tick").addEventListener("focus", () => $("tick").select());
    $("tick").addEventListener("blur", app.redraw);
    $("tick").addEventListener("keydown", ({ key }) => {
      if (key !== "Enter") return;
      player.seek($("tick").value.trim() || "head");
      $("tick").blur();
    });
    $("speed").addEventListener("change", () => this.setSpeed($("speed").valueAsNumber));
    this.setSpeed(player.speed);
  }

  toggle(direction) {
    const { player } = this.#app;
    if (player.direction === direction) player.pause();
    else player.play(direction);
  }

  toggleLive() {
    const { player } = this.#app;
    if (player.live) player.pause();
    else player.follow();
  }

  setSpeed(speed) {
    const { player } = this.#app;
    if (speed > 0) player.speed = Math.min(FASTEST, speed);
    $("speed").value = player.speed;
  }

  draw() {
    const { direction, live, world, state: { commit } } = this.#app.player;
    $("play").ariaPressed = direction === FORWARD;
    $("play-back").ariaPressed = direction === BACKWARD;
    $("live").ariaPressed = live;
    if (document.activeElement !== $("tick")) $("tick").value = commit?.tick ?? "";
    Object.assign($("timeline"), { ariaValueMin: world?.first, ariaValueMax: world?.head, ariaValueNow: commit?.tick });
    const time = commit?.time?.replace("T", " ").replace(/(\.\d{3})\d+/, "$1").replace("Z", " UTC");
    const facts = [commit?.kind !== "tick" && commit?.kind, commit?.version && `version ${commit.version}`, time];
    setText($("commit"), facts.filter(Boolean).join("  ·  "));
  }
}
