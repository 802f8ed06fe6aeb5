import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import { WorldstoreError } from "./error.js";
import type { State } from "./table.js";

/** Names one world on one server. */
export interface WorldOptions {
  /** The address of `worldctl serve`, such as `http://127.0.0.1:7411`. */
  url: string;
  world: string;
  /** The version that this build was made for. A newer world is refused with `too_old`. The default is 1. */
  version?: number;
  token?: string;
}

/** One line of a recording: a frame or a delta. */
export interface Line extends Partial<State> {
  tick: number;
  time: string;
  version: number;
  kind?: string;
  events?: { entity?: string; component?: string; data?: unknown }[];
}

export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

/** The server's own `--timeout`, and a little more. */
const SILENCE_MS = 75_000;

/** Not Node's own type, so that a game compiles without `@types/node`. */
interface Answer extends AsyncIterable<string> {
  headers: Record<string, string | string[] | undefined>;
}

interface Extras {
  /** Makes the request a POST. */
  body?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** An error as the server sends it. */
export interface ErrorBody {
  error?: { code?: string; message?: string; since?: Line[] };
}

/** An error from the server, or from a proxy in front of it. */
export class Refusal extends WorldstoreError {
  /** In a conflict or after an erase, what has been written since. */
  readonly since: Line[] | undefined;

  constructor({ error }: ErrorBody, status = 0) {
    const code = status === 413 ? "too_large" : status >= 500 || status === 408 || status === 429 ? "unavailable" : "invalid";
    super(error?.code ?? code, error?.message ?? `the answer had the status ${status}`);
    this.since = error?.since;
  }
}

/** Gives a code to an answer that never came, or came in part. */
export function explain(error: unknown): WorldstoreError {
  if (error instanceof WorldstoreError) return error;
  return new WorldstoreError("unavailable", `no answer from the server: ${String(error)}`);
}

export function isTemporary({ code }: WorldstoreError): boolean {
  return ["unavailable", "timeout", "busy", "internal"].includes(code);
}

/** The routes of one world. It does without fetch, which costs the game's thread far more. */
export class Server {
  readonly version: number;
  /** Of the last state that was loaded, so that the server can say when an erase has overtaken it. */
  generation: Query[string] = "0";
  readonly #url: string;
  readonly #headers: Record<string, string>;

  constructor({ url, world, version = 1, token }: WorldOptions) {
    if (!/^https?:\/\//.test(url)) throw new WorldstoreError("invalid", `the URL "${url}" must begin with http:// or https://`);
    this.version = version;
    this.#url = `${url.replace(/\/+$/, "")}/v1/worlds/${encodeURIComponent(world)}`;
    this.#headers = token ? { Authorization: `Bearer ${token}` } : {};
  }

  /** Returns a successful response, whose body arrives as text. */
  async request(route: string, query: Query, { body, headers, signal }: Extras): Promise<Answer> {
    const search = new URLSearchParams({ version: String(this.version) });
    for (const [name, value] of Object.entries(query)) {
      if (value === undefined) continue;
      const values = [value].flat();
      if (values.length === 0) throw new WorldstoreError("invalid", `${name} is empty; leave it out to mean everything`);
      for (const one of values) search.append(name, String(one));
    }
    const url = `${this.#url}/${route}?${search.toString()}`;
    const options = { method: body ? "POST" : "GET", headers: { ...this.#headers, ...headers }, signal, timeout: SILENCE_MS };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (url.startsWith("https") ? https : http).request(url, options, resolve);
      request.on("error", reject).on("timeout", () => request.destroy(new Error("it has gone silent")));
      request.end(body);
    });
    if (response.statusCode === 200) return response.setEncoding("utf8");
    throw new Refusal((await json(response).catch(() => null)) ?? {}, response.statusCode);
  }

  /** Loads the head, or an earlier tick, in this build's version. */
  async state(at?: number, signal?: AbortSignal): Promise<State> {
    const { body, headers } = await this.#call("state", { at }, { signal });
    const { tick, version, entities, resources } = body as State;
    if (version !== this.version) {
      throw new WorldstoreError("invalid", `the world is at version ${version}; store a schema that leads to version ${this.version}`);
    }
    this.generation = headers["worldstore-generation"];
    return { tick, version, entities, resources };
  }

  /** Resolves once the lines are durable. Sending them again is harmless. */
  async append(after: number, body: string, signal: AbortSignal): Promise<void> {
    await this.#call("ticks", { after, generation: this.generation }, { body, signal });
  }

  async #call(route: string, query: Query, extras: Extras): Promise<{ body: unknown; headers: Answer["headers"] }> {
    try {
      const response = await this.request(route, query, extras);
      return { body: await json(response), headers: response.headers };
    } catch (error) {
      throw explain(error);
    }
  }
}
