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

async function request(world, route, query, signal, headers = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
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
