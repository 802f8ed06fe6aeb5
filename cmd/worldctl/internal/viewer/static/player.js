// Moves a State through a world's history: seeking, stepping, playing either way, and following live.
//
// The player sits between two tapes of deltas, one for each direction. Moving takes a delta off one
// tape and puts its inverse on the other, so turning round costs no request, and the tape ahead is
// topped up from the server before it runs out.

import * as api from "./api.js";
import { clearProblem, showProblem } from "./dom.js";
import { State } from "./state.js";

export const FORWARD = 1;
export const BACKWARD = -1;

/** Above this many commits a second, the server merges several into each delta. */
const DELTAS_A_SECOND = 60;
const LINES_A_REQUEST = 120;
/** A tape is topped up to, and trimmed to, about this many events. */
const EVENTS_A_TAPE = 200_000;
const STEP_GLIDE_MS = 120;
const RECONNECT_MS = 1000;

const weight = (line) => 20 + (line.events?.length ?? 0);

class Tape {
  /** The nearest delta is last. */
  lines = [];
  weight = 0;
  /** Whether a request is topping the tape up. */
  filling = false;

  take() {
    const line = this.lines.pop();
    if (line) this.weight -= weight(line);
    return line;
  }

  putNear(line) {
    this.lines.push(line);
    this.weight += weight(line);
    while (this.weight > 2 * EVENTS_A_TAPE && this.lines.length > 1) this.weight -= weight(this.lines.shift());
  }

  putFar(lines) {
    for (const line of lines) this.weight += weight(line);
    this.lines = [...lines.reverse(), ...this.lines];
  }
}

export class Player {
  state = new State();
  /** The world as last listed: id, name, first and head. */
  world;
  /** FORWARD or BACKWARD while playing, else 0. */
  direction = 0;
  live = false;
  /** Commits a second. */
  speed = 15;
  /** The usual number of ticks from one commit to the next. */
  spacing = 1;
  /** When the last delta was applied, and for how many milliseconds its movement should be spread. */
  glide = { start: 0, length: 0 };

  #tapes;
  #stride = 1;
  #requests = new AbortController();
  #due = 0;
  #clock = 0;
  #owed = 0;
  #wanted;
  #seeking = false;
  #onChange;
  #onNewHistory;

  /** onNewHistory is called when a live stream starts over, since the world is no longer the one that was shown. */
  constructor(onChange, onNewHistory) {
    this.#onChange = onChange;
    this.#onNewHistory = onNewHistory;
    this.#discardTapes();
  }

  get tick() {
    return this.state.commit?.tick;
  }

  /** Whether it has a world with ticks, but shows none and is not about to. */
  get blank() {
    return this.world?.head !== undefined && this.tick === undefined && !this.#seeking && !this.live;
  }

  /** Turns to another world, or to none, showing nothing until the next seek. */
  open(world) {
    this.pause();
    this.#discardTapes();
    this.world = world;
    this.#wanted = undefined;
    this.state.reset();
  }

  /** Goes to a position. While one is loading, only the latest asked for is kept, so scrubbing never queues. */
  async seek(position) {
    if (this.live) this.pause();
    this.#owed = 0;
    this.#wanted = String(position);
    if (this.#seeking) return;
    this.#seeking = true;
    while (this.#wanted !== undefined && this.world) {
      const from = this.#wanted;
      this.#wanted = undefined;
      this.#discardTapes();
      try {
        await this.#load(from);
        clearProblem();
      } catch (error) {
        showProblem(error);
        const nearest = this.#insteadOf(from, error);
        if (nearest && this.#wanted === undefined) await this.#load(nearest).catch(showProblem);
      }
    }
    this.#seeking = false;
    this.#onChange();
  }

  /** Moves by a number of commits, negative for backwards. */
  step(commits) {
    if (this.live || this.direction !== 0) this.pause();
    this.#setStride(1);
    this.#owed += commits;
    this.#onChange();
  }

  /** Plays in a direction, starting over if there is nothing left that way. */
  play(direction) {
    if (this.tick === undefined) return;
    this.pause();
    if (this.#atEnd(this.tick, direction)) this.seek(direction === FORWARD ? "first" : "head");
    this.direction = direction;
    this.#due = 1;
    this.#clock = performance.now();
  }

  pause() {
    // This also ends the stream.
    if (this.live) this.#discardTapes();
    if (this.glide.length > STEP_GLIDE_MS) this.glide.length = 0;
    this.live = false;
    this.direction = 0;
    this.#owed = 0;
    this.#onChange();
  }

  /** Shows each commit as it is written, reconnecting for as long as it takes. */
  async follow() {
    if (!this.world) return;
    this.pause();
    this.#discardTapes();
    this.#wanted = undefined;
    this.live = true;
    const { signal } = this.#requests;
    let lastID;
    while (!signal.aborted) {
      try {
        for await (const { id, line } of api.stream(this.world.name, lastID, signal)) {
          const startsOver = line.entities && lastID !== undefined;
          lastID = id;
          this.#show(line, Math.min(250, performance.now() - this.glide.start));
          if (startsOver) this.#onNewHistory();
          clearProblem();
        }
      } catch (error) {
        showProblem(error);
      }
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  /** Applies whatever is due. Called for every animation frame; returns whether it needs another. */
  advance(now) {
    const elapsed = Math.min(250, Math.max(0, now - this.#clock));
    this.#clock = now;
    if (this.#seeking || this.tick === undefined) return false;
    while (this.#owed !== 0) {
      const direction = Math.sign(this.#owed);
      if (!this.#move(direction, STEP_GLIDE_MS)) return false;
      this.#owed -= direction;
    }
    if (this.direction === 0) return false;

    this.#setStride(Math.ceil(this.speed / DELTAS_A_SECOND));
    const interval = (1000 * this.#stride) / this.speed;
    // The cap drops time that a slow server or machine lost, where catching up would be a lurch.
    this.#due = Math.min(4, this.#due + elapsed / interval);
    while (this.#due >= 1 && this.#move(this.direction, interval)) this.#due--;
    return this.direction !== 0;
  }

  async #load(position) {
    const [frame] = await api.get(this.world.name, "play", { from: position, to: position }, this.#requests.signal);
    this.#show(frame, 0);
  }

  /** The position to show, beside the message, for one that the world does not have. */
  #insteadOf(position, { code }) {
    // Only a tick can be after the head: a later time means the head itself.
    const tooEarly = code === "pruned" || (code === "out_of_range" && !(/^\d+$/.test(position) && BigInt(position) > this.world.first));
    if (tooEarly) return "first";
    return this.tick === undefined && ["out_of_range", "not_found", "invalid"].includes(code) ? "head" : undefined;
  }

  #show(line, glide) {
    const inverse = line.entities ? this.state.reset(line) : this.state.apply(line);
    this.glide = { start: performance.now(), length: glide };
    if (line.tick > (this.world.head ?? -1n)) this.world.head = line.tick;
    this.world.first ??= line.tick;
    this.#onChange();
    return inverse;
  }

  #move(direction, glide) {
    const line = this.#tapes.get(direction).take();
    if (line) this.#tapes.get(-direction).putNear(this.#show(line, glide));
    else if (this.#atEnd(this.tick, direction)) this.pause();
    this.#topUp(direction);
    return line !== undefined;
  }

  #atEnd(tick, direction) {
    return direction === FORWARD ? tick >= this.world.head : tick <= this.world.first;
  }

  async #topUp(direction) {
    const tape = this.#tapes.get(direction);
    const farEnd = () => tape.lines[0]?.tick ?? this.tick;
    const from = farEnd();
    if (tape.filling || tape.lines.length > LINES_A_REQUEST / 2 || tape.weight > EVENTS_A_TAPE || this.#atEnd(from, direction)) return;
    tape.filling = true;
    try {
      const step = this.#stride > 1 ? BigInt(Math.round(Math.min(2 ** 62, this.#stride * this.spacing))) : undefined;
      const query = { from, to: direction === FORWARD ? "head" : "first", step, limit: LINES_A_REQUEST, frame: false };
      const lines = await api.get(this.world.name, "play", query, this.#requests.signal);
      if (lines.length === 0) this.pause();
      else if (from === farEnd()) tape.putFar(lines);
    } catch (error) {
      if (error.name !== "AbortError") this.pause();
      showProblem(error);
    }
    tape.filling = false;
    this.#onChange();
  }

  #setStride(stride) {
    if (stride === this.#stride) return;
    this.#stride = stride;
    if (!this.#seeking) this.#discardTapes();
  }

  #discardTapes() {
    this.#requests.abort();
    this.#requests = new AbortController();
    this.#tapes = new Map([[FORWARD, new Tape()], [BACKWARD, new Tape()]]);
  }
}
