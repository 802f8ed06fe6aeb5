// Makes the calls that tests/clients asks for: a JSON command a line in, a JSON answer a line out.
import { createInterface } from "node:readline";
import { follow, Recorder, WorldstoreError } from "worldstore";
import type { Frame, RecorderOptions, Update } from "worldstore";

interface Command {
  call: string;
  options: RecorderOptions & { query?: Record<string, string> };
  entity: string;
  component: string;
  value: unknown;
  actor?: string;
  frame?: Frame;
  actors?: Record<string, string>;
  inputs?: unknown;
  timeoutMs?: number;
}

const nested = (depth: number): unknown => (depth === 0 ? 1 : [nested(depth - 1)]);
const cycle: unknown[] = [];
cycle.push(cycle, cycle);

/** What a command cannot spell, by the string that stands for it. */
const standIns = new Map<unknown, () => unknown>([
  ["$half", () => "😀".slice(0, 1)],
  ["$halfKey", () => ({ ["😀".slice(0, 1)]: 1 })],
  ["$nan", () => NaN],
  ["$infinity", () => -Infinity],
  ["$cycle", () => cycle],
  ["$set", () => new Set([1])],
  ["$function", () => nested],
  ["$otherKeys", () => new Map([[1, 1]])],
  ["$deepest", () => nested(512)],
  ["$tooDeep", () => nested(513)],
  ["$huge", () => "€".repeat(11 << 20)],
]);

let recorder: Recorder;
let spectator: AsyncGenerator<Update, void>;

async function run(c: Command): Promise<unknown> {
  switch (c.call) {
    case "open": {
      const opened = await Recorder.open(c.options);
      recorder = opened.recorder;
      return opened.state;
    }
    case "set":
      return recorder.set(c.entity, c.component, c.value, c.actor);
    case "despawn":
      return recorder.despawn(c.entity, c.actor);
    case "commit":
      return recorder.commit(c.frame, c);
    case "flush":
      return recorder.flush(c.timeoutMs);
    case "close":
      return recorder.close(c.timeoutMs);
    case "status":
      return { ...recorder.status, error: recorder.status.error?.code };
    case "follow":
      spectator = follow(c.options);
      return null;
    default:
      return (await spectator.next()).value;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const command = JSON.parse(line, (_, value: unknown) => standIns.get(value)?.() ?? value) as Command;
    console.log(JSON.stringify({ result: await run(command) }));
  } catch (error) {
    if (!(error instanceof WorldstoreError)) throw error;
    console.log(JSON.stringify({ code: error.code, message: error.message }));
  }
}
process.exit();
