// The queue of committed ticks, and the loop that sends it. A tick's number is its place after
// the last durable one, so the queue moves up by itself when an operator's commit comes between.
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { WorldstoreError } from "./error.js";
import { explain, isTemporary, Refusal, type Line, type Server } from "./server.js";
import { changesValue, Table, type Edit, type Id, type State } from "./table.js";

const BATCH_BYTES = 1 << 20;
const FIRST_RETRY_MS = 50;
const LAST_RETRY_MS = 2000;

/** How far a recorder has got. */
export interface Status {
  /** The newest tick, or -1. An operator's commit moves up those that are not durable. */
  tick: number;
  /** The newest tick that is known to be stored, or -1. */
  durable: number;
  bufferedBytes: number;
  /** Why sending is held up, or has stopped. */
  error: WorldstoreError | undefined;
}

/** A line without its number. */
export interface Tick {
  /** In milliseconds. It also tells this game's stored tick from another's of the same number. */
  time: number;
  /** The JSON of the inputs, as a further member of an object, or nothing. */
  inputs: string;
  /** The JSON of the events, without the brackets. */
  events: string;
  /** The same events, for the sender's copy of the world. */
  edits: Edit[];
  /** At least the length of the line. */
  bytes: number;
}

/** What an operator has done, and the game has yet to hear. */
export interface Correction {
  stored: State;
  touches: (entity: Id) => boolean;
  /** After an erase, any actor that the game has named may be one to forget. */
  erased: boolean;
}

export class Sender {
  correction: Correction | undefined;
  /** Once set, nothing more is sent. */
  failure: WorldstoreError | undefined;
  bytes = 0;

  readonly #queue: Tick[] = [];
  /** The world at the durable tick. An erase leaves no record of what it took, so that is found by comparing. */
  readonly #stored = new Table();
  private durable: number;
  readonly #progress = new EventEmitter().setMaxListeners(0);
  readonly #stopped = new AbortController();
  #settled = 0; // how many ticks have left the queue
  #urgent = 0; // how many ticks someone waits for
  #batchBytes = BATCH_BYTES;
  #delay: WorldstoreError | undefined;
  #running = false;
  #wake: (() => void) | undefined;

  constructor(
    private readonly server: Server,
    state: State,
    private readonly intervalMs: number,
  ) {
    this.durable = state.tick;
    this.#stored.adopt(state);
  }

  get status(): Status {
    const { durable, bytes } = this;
    return { tick: durable + this.#queue.length, durable, bufferedBytes: bytes, error: this.failure ?? this.#delay };
  }

  push(tick: Tick): void {
    this.#queue.push(tick);
    this.bytes += tick.bytes;
    if (!this.#running) void this.#run();
  }

  async flush(timeoutMs: number): Promise<void> {
    const target = (this.#urgent = this.#settled + this.#queue.length);
    const signal = AbortSignal.timeout(timeoutMs);
    this.#wake?.();
    while (this.#settled < target) {
      if (this.failure) throw this.failure;
      if (signal.aborted) {
        const cause = this.#delay?.message ?? "the server is slow";
        throw new WorldstoreError("timeout", `${target - this.#settled} ticks are not known to be stored: ${cause}`);
      }
      await once(this.#progress, "progress", { signal }).catch(() => undefined);
    }
  }

  stop(failure: WorldstoreError): void {
    this.failure ??= failure;
    this.#stopped.abort();
    this.#wake?.();
    this.#progress.emit("progress");
  }

  async #run(): Promise<void> {
    this.#running = true;
    for (let retryMs = FIRST_RETRY_MS; this.#queue.length > 0; ) {
      if (this.#settled >= this.#urgent && this.bytes < this.#batchBytes) await this.#gather();
      if (this.failure) break;
      try {
        await this.#send();
        this.#delay = undefined;
        retryMs = FIRST_RETRY_MS;
        this.#progress.emit("progress");
      } catch (error) {
        this.#delay = explain(error);
        if (!isTemporary(this.#delay)) return this.stop(this.#delay);
        await sleep(retryMs * (0.5 + Math.random() / 2));
        retryMs = Math.min(2 * retryMs, LAST_RETRY_MS);
      }
    }
    this.#running = false;
  }

  /** Lets a batch build up, until someone waits for it. */
  #gather(): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, this.intervalMs);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  async #send(): Promise<void> {
    let body = "";
    let count = 0;
    let bytes = 0;
    for (const tick of this.#queue) {
      if (count > 0 && bytes + tick.bytes > this.#batchBytes) break;
      bytes += tick.bytes;
      body += `{"tick":${this.durable + ++count},"time":${tick.time}${tick.inputs},"events":[${tick.events}]}\n`;
    }
    try {
      await this.server.append(this.durable, body, this.#stopped.signal);
      this.#settle(count, this.durable + count);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (error.code === "conflict" || error.code === "erased") await this.#giveWay(error);
      else if (error.code === "too_large" && count > 1) this.#batchBytes = bytes / 2;
      else throw error;
    }
  }

  /** Puts the queue after an operator's commits or erase, less its changes to the entities that they touch. */
  async #giveWay({ since }: Refusal): Promise<void> {
    // The ticks before the operator's were stored by a try whose answer was lost. Only an erase lists them too.
    const others = since?.slice();
    const isOwn = ({ kind, tick, time }: Line) => !kind && Date.parse(time) === this.#queue[tick - this.durable - 1]?.time;
    while (others?.[0] && isOwn(others[0])) others.shift();
    const foreign = others?.find((line) => line.kind === undefined);
    if (foreign) throw new WorldstoreError("conflict", `another game has written tick ${foreign.tick} of this world`);
    const { generation } = this.server;
    const stored = await this.server.state(since && (since.at(-1)?.tick ?? this.durable), this.#stopped.signal);
    const erased = this.server.generation !== generation; // also if it came after the refusal
    if (!others) {
      // A rewind, or too much to list: the stored world replaces everything.
      this.#settle(this.#queue.length, stored.tick);
      this.#stored.adopt(stored);
      this.correction = { stored, touches: () => true, erased };
      return;
    }
    this.#settle((others[0] ? others[0].tick - 1 : stored.tick) - this.durable, stored.tick);
    const changed = [...others.flatMap((line) => line.events ?? []), ...this.#stored.adopt(stored).filter(changesValue)];
    const touched = new Set(changed.map(({ entity }) => entity ?? null));
    const untouched = ({ entity }: { entity?: Id }) => !touched.has(entity ?? null);
    for (const tick of this.#queue) {
      const events = (JSON.parse(`[${tick.events}]`) as { entity?: Id; actor?: string }[]).filter(untouched);
      if (erased) for (const event of events) delete event.actor; // the server does not say which actors it took
      tick.events = JSON.stringify(events).slice(1, -1);
      tick.edits = tick.edits.filter(untouched);
    }
    const earlier = this.correction?.touches;
    const touches = (entity: Id) => touched.has(entity) || earlier?.(entity) === true;
    this.correction = { stored, touches, erased: erased || this.correction?.erased === true };
  }

  #settle(count: number, durable: number): void {
    for (const tick of this.#queue.splice(0, count)) {
      for (const edit of tick.edits) this.#stored.apply(edit);
      this.bytes -= tick.bytes;
      this.#settled++;
    }
    this.durable = durable;
  }
}
