import { setTimeout as sleep } from "node:timers/promises";
import { explain, isTemporary, Refusal, Server } from "./server.js";
import type { ErrorBody, Line, Query, WorldOptions } from "./server.js";
import { Table, toChange, type Change, type Edit } from "./table.js";

const RECONNECT_MS = 500;

export interface FollowOptions extends WorldOptions {
  /** The parameters of the stream route, such as `{ from: "1m ago", only: ["Position"] }`. */
  query?: Query;
  /** Ends the loop. */
  signal?: AbortSignal;
}

/** What takes a spectator to a tick. */
export interface Update {
  tick: number;
  version: number;
  changes: Change[];
}

/**
 * Yields the whole world as changes, and then every tick's. Once it has
 * connected, it waits out any outage and goes on where it left off.
 */
export async function* follow(options: FollowOptions): AsyncGenerator<Update, void> {
  const { query = {}, signal } = options;
  const server = new Server(options);
  const table = new Table();
  const headers: Record<string, string> = {};
  let connected = false;
  while (!signal?.aborted) {
    try {
      const response = await server.request("stream", query, { headers, signal });
      connected = true;
      for await (const event of serverSentEvents(response)) {
        const data: unknown = JSON.parse(event.get("data") ?? "");
        if (event.get("event") === "error") throw new Refusal(data as ErrorBody);
        const line = data as Line;
        headers["Last-Event-ID"] = event.get("id") ?? "";
        yield { tick: line.tick, version: line.version, changes: advance(table, line) };
      }
    } catch (error) {
      if (signal?.aborted) return;
      if (!connected || !isTemporary(explain(error))) throw explain(error);
    }
    await sleep(RECONNECT_MS * (0.5 + Math.random()));
  }
}

/** Applies a frame or a delta, and returns what it changed. */
function advance(table: Table, { entities, resources = {}, events = [] }: Line): Change[] {
  const changes: Change[] = [];
  const apply = (edit: Edit) => {
    table.apply(edit);
    changes.push(toChange(edit));
  };
  if (entities) table.diff({ entities, resources }).forEach(apply);
  for (const { entity = null, component, data } of events) {
    if (component === undefined) table.diffEntity(entity, {}).forEach(apply);
    else apply(table.edit(entity, component, data));
  }
  return changes;
}

/** Yields the fields of each whole event that has data. */
async function* serverSentEvents(response: AsyncIterable<string>): AsyncGenerator<Map<string, string>> {
  let fields = new Map<string, string>();
  let rest = "";
  for await (const chunk of response) {
    const lines = chunk.split("\n");
    lines[0] = rest + (lines[0] ?? "");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "") {
        if (fields.has("data")) yield fields;
        fields = new Map();
      }
      const colon = line.indexOf(": ");
      if (colon > 0) fields.set(line.slice(0, colon), line.slice(colon + 2));
    }
  }
}
