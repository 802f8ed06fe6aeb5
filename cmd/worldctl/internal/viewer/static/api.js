// The HTTP API. Everything goes through fetch, the live stream too, because EventSource cannot send a token.

import { $ } from "./dom.js";
import { record } from "./json.js";

const TOKEN_KEY = "worldstore-token";
/** A long answer is decoded in slices of this length, so that playback goes on between them. */
const SLICE_MS = 8;

/** An answer other than success, with the server's code for it, or no answer. */
export class ApiError extends Error {
  constructor(message, code = undefined) {
    super(message);
    this.code = code;
  }
}

/** Remembers a token for as long as this tab lives. */
export function setToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token.trim());
  $("login").close();
}

/** The server has no other tokens, and fetch would throw at some. */
const isSendable = (token) => /^[!-~]+$/.test(token ?? "");

function whyAsk(token) {
  if (!token) return "The read-only one is enough. Only this tab keeps it.";
  return isSendable(token) ? "That token was refused." : "That is not a token: one has only ASCII letters, digits and punctuation.";
}

let asking;

// Every request that is refused waits on the same dialog.
function askForToken(reason) {
  asking ??= new Promise((resolve) => {
    $("login-reason").textContent = reason;
    $("token").value = "";
    $("login").addEventListener("close", () => {
      if ($("token").validity.valid) setToken($("token").value);
      asking = undefined;
      resolve();
    }, { once: true });
    $("login").showModal();
  });
  return asking;
}

/** The prefix that stands for every id, and opens even a huge world whole. */
const EVERY_ID = "*";
/** A state larger than this, about half a million values, would hold up the page. */
const HUGE_BYTES = 32 << 20;
const SELECTING_ROUTES = new Set(["play", "stream", "diff", "find"]);

let selection = {};

/** Limits what is read of a world to the ids with a prefix. A huge world with none is limited to one entity, if given. */
export function select(world, prefix, entity) {
  selection = { world, prefix, entity };
}

async function selected(world) {
  const current = selection;
  if (current.world !== world || current.prefix === EVERY_ID) return {};
  if (current.prefix) return { prefix: current.prefix };
  current.huge ??= (await (await request(world, "size", {})).json()).bytes > HUGE_BYTES;
  if (!current.huge) return {};
  if (current.entity) return { entity: current.entity };
  throw new ApiError(`This world is too large to open whole. Under Entities, enter the start of some ids, or ${EVERY_ID} for all.`);
}

async function request(world, route, query, signal, headers = {}) {
  const all = SELECTING_ROUTES.has(route) ? { ...(await selected(world)), ...query } : query;
  const parameters = new URLSearchParams(Object.entries(all).filter(([, value]) => value !== undefined));
  const path = world === undefined ? "v1/worlds" : `v1/worlds/${encodeURIComponent(world)}/${route}`;
  for (;;) {
    const token = sessionStorage.getItem(TOKEN_KEY);
    const authorization = isSendable(token) ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`${path}?${parameters}`, { signal, headers: { ...headers, ...authorization } }).catch(() => {
      signal?.throwIfAborted();
      throw new ApiError("The server cannot be reached.");
    });
    if (response.ok) return response;
    const body = await response.json().catch(() => undefined);
    if (response.status !== 401) throw new ApiError(body?.error?.message ?? `The server answered ${response.status}.`, body?.error?.code);
    if (token === sessionStorage.getItem(TOKEN_KEY)) await askForToken(whyAsk(token));
  }
}

function decode(line) {
  const decoded = record(line);
  if (decoded.error) throw new ApiError(decoded.error.message, decoded.error.code);
  return decoded;
}

/** GETs a route of a world and decodes its lines. */
export async function get(world, route, query = {}, signal = undefined) {
  const text = await (await request(world, route, query, signal)).text();
  const records = [];
  let began = performance.now();
  for (const line of text.split("\n")) {
    if (!line) continue;
    if (performance.now() - began > SLICE_MS) {
      await new Promise((resolve) => setTimeout(resolve));
      signal?.throwIfAborted();
      began = performance.now();
    }
    records.push(decode(line));
  }
  signal?.throwIfAborted();
  return records;
}

/** Lists the worlds. */
export function worlds() {
  return get(undefined);
}

/** Yields a world's live recording lines, each with the id to resume from, until the connection ends. */
export async function* stream(world, lastID, signal) {
  const headers = lastID === undefined ? {} : { "Last-Event-ID": lastID };
  const response = await request(world, "stream", { catchup: "delta" }, signal, headers);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let id;
  for (;;) {
    const { value, done } = await reader.read();
    if (done) return;
    const fields = value.split("\n");
    fields[0] = partial + fields[0];
    partial = fields.pop();
    for (const field of fields) {
      signal.throwIfAborted();
      if (field.startsWith("id: ")) id = field.slice(4);
      else if (field.startsWith("data: ")) yield { id, line: decode(field.slice(6)) };
    }
  }
}
