import { WorldstoreError } from "./error.js";
import { Sender, type Status } from "./sender.js";
import { Refusal, Server, type WorldOptions } from "./server.js";
import { Table, toChange, type Change, type Edit, type Frame, type State } from "./table.js";
import { encode, quote } from "./values.js";

/** Room for all of a line but its events and inputs. */
const LINE_BYTES = 96;

export interface RecorderOptions extends WorldOptions {
  /** How long ticks gather before they are sent. The default is 250. */
  intervalMs?: number;
  /** The most JSON that waits for the server, unless it is a single tick. The default is 64 MiB. */
  bufferBytes?: number;
  /** The most JSON in a tick. Keep it within the server's `--max-body`. The default is 64 MiB. */
  tickBytes?: number;
}

export interface CommitOptions {
  /** Who caused the frame's changes, by entity id. */
  actors?: Readonly<Record<string, string>>;
  /** Any JSON, kept with the tick. */
  inputs?: unknown;
}

/** An edit of the open tick, as it will be sent. */
interface Event {
  edit: Edit;
  json: string;
  bytes: number;
}

function toEvent(edit: Edit, actor: string | undefined): Event {
  const entity = edit.entity === null ? "" : `"entity":${quote(edit.entity)},`;
  const by = actor === undefined ? "" : `,"actor":${quote(actor)}`;
  const json = `{${entity}"component":${quote(edit.component)},"data":${edit.after}${by}}`;
  return { edit, json, bytes: Buffer.byteLength(json) + 1 };
}

/**
 * Records one world. Only `open`, `flush` and `close` wait for the server. A call that
 * fails with `invalid` or `too_large` for its arguments has changed nothing.
 */
export class Recorder {
  readonly #table = new Table();
  readonly #sender: Sender;
  readonly #bufferBytes: number;
  readonly #tickBytes: number;
  #events: Event[] = []; // the open tick
  #bytes = LINE_BYTES;

  private constructor(server: Server, state: State, options: RecorderOptions) {
    const { intervalMs = 250, bufferBytes = 64 << 20, tickBytes = 64 << 20 } = options;
    for (const [name, value] of Object.entries({ intervalMs, bufferBytes, tickBytes })) {
      if (!(value > 0)) throw new WorldstoreError("invalid", `${name} must be above 0`);
    }
    this.#sender = new Sender(server, state, intervalMs);
    this.#bufferBytes = bufferBytes;
    this.#tickBytes = tickBytes;
    this.#table.adopt(state);
  }

  /** Returns a recorder, and the state for the game to start from. The first commit creates a missing world. */
  static async open(options: RecorderOptions): Promise<{ recorder: Recorder; state: State }> {
    const server = new Server(options);
    const state = await server.state().catch((error: unknown) => {
      if (!(error instanceof Refusal && ["not_found", "out_of_range"].includes(error.code))) throw error;
      return { tick: -1, version: server.version, entities: {}, resources: {} };
    });
    return { recorder: new Recorder(server, state, options), state };
  }

  get status(): Status {
    return this.#sender.status;
  }

  /** Sets a component, or a resource if the entity is null. The value is copied, and null removes it. */
  set(entity: string | null, component: string, value: unknown, actor?: string): void {
    const edit = this.#table.edit(entity, component, value);
    if (edit.before !== edit.after) this.#record([toEvent(edit, actor)]);
  }

  /** Removes all of an entity's components. */
  despawn(entity: string, actor?: string): void {
    quote(entity);
    this.#record(this.#table.diffEntity(entity, {}).map((edit) => toEvent(edit, actor)));
  }

  /**
   * Ends a tick: what was set since the last one, and then whatever differs in the frame.
   *
   * It returns what an operator has changed or erased, which the game must apply before its next tick.
   * If it fails with `buffer_full`, play on: the changes go into the next tick that fits.
   */
  commit(frame?: Frame, { actors = {}, inputs }: CommitOptions = {}): Change[] {
    const sender = this.#sender;
    const inputsJSON = inputs === undefined || inputs === null ? "" : `,"inputs":${encode(inputs, null, "inputs")}`;
    const inputsBytes = Buffer.byteLength(inputsJSON);
    const actorOf = ({ entity }: Edit) => (entity !== null && Object.hasOwn(actors, entity) ? actors[entity] : undefined);
    this.#record(frame ? this.#table.diff(frame).map((edit) => toEvent(edit, actorOf(edit))) : [], inputsBytes);

    if (sender.bytes > 0 && sender.bytes + this.#bytes + inputsBytes > this.#bufferBytes) {
      this.#keepNetChanges();
      throw new WorldstoreError("buffer_full", `the buffer is full: ${sender.status.error?.message ?? "the server is behind"}`);
    }
    let corrections: Edit[] = [];
    if (sender.correction) {
      const { stored, touches, erased } = sender.correction;
      sender.correction = undefined;
      this.#events = this.#events.filter(({ edit }) => !touches(edit.entity));
      if (erased) this.#events = this.#events.map(({ edit }) => toEvent(edit, undefined));
      corrections = this.#table.adopt(stored, touches);
    }
    const events = this.#events.map(({ json }) => json).join();
    const edits = this.#events.map(({ edit }) => edit);
    sender.push({ time: Date.now(), inputs: inputsJSON, events, edits, bytes: this.#bytes + inputsBytes });
    this.#events = [];
    this.#bytes = LINE_BYTES;
    return corrections.map(toChange);
  }

  /** Resolves once the ticks committed so far are durable. After a `timeout`, sending goes on. */
  flush(timeoutMs = 30_000): Promise<void> {
    return this.#sender.flush(timeoutMs);
  }

  /** Commits any changes that are left, flushes, and stops even if that fails. */
  async close(timeoutMs = 30_000): Promise<void> {
    try {
      await this.flush(timeoutMs); // which makes room
      if (this.#events.length > 0) this.commit();
      await this.flush(timeoutMs);
    } finally {
      this.#sender.stop(new WorldstoreError("closed", "the recorder is closed"));
    }
  }

  /** Adds all of the events to the open tick, or none. */
  #record(events: Event[], spareBytes = 0): void {
    if (this.#sender.failure) throw this.#sender.failure;
    let bytes = this.#bytes;
    for (const event of events) bytes += event.bytes;
    if (bytes + spareBytes > this.#tickBytes) {
      throw new WorldstoreError("too_large", `the tick would take ${bytes + spareBytes} bytes, and tickBytes is ${this.#tickBytes}`);
    }
    this.#bytes = bytes;
    for (const event of events) {
      this.#table.apply(event.edit);
      this.#events.push(event);
    }
  }

  /** Keeps the open tick from outgrowing the world while the buffer is full. */
  #keepNetChanges(): void {
    const last = new Map<string, Event>();
    for (const event of this.#events) {
      const key = JSON.stringify([event.edit.entity, event.edit.component]);
      event.edit.before = (last.get(key) ?? event).edit.before;
      last.set(key, event);
    }
    this.#events = [...last.values()].filter(({ edit }) => edit.before !== edit.after);
    this.#bytes = this.#events.reduce((sum, { bytes }) => sum + bytes, LINE_BYTES);
  }
}
