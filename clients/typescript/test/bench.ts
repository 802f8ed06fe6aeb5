// Plays at 60 Hz with 2,000 entities and 200 changes a tick, for BenchmarkTypeScriptClient in tests/bench.
//
//   node dist/test/bench.js URL set|frame TICKS
import { performance } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { Recorder } from "worldstore";

const ENTITIES = 2000;
const CHANGES = 200;
const TICK_MS = 1000 / 60;
const WARM_UP = 120;

const [url = "", mode = "", count = ""] = process.argv.slice(2);
const ticks = Number(count);
const vector = () => ({ x: Math.random() * 1000, y: Math.random() * 1000 });
const rows = Array.from({ length: ENTITIES }, (_, i) => ({
  id: String(i + 1),
  components: { Position: vector(), Velocity: vector(), Health: { current: 100, max: 100 }, Name: `unit ${i}` },
}));
const entities = Object.fromEntries(rows.map(({ id, components }) => [id, components]));

const { recorder } = await Recorder.open({ url, world: `${mode}-${Date.now()}` });
recorder.commit({ entities });

/** Returns the rate that was held, and how long the thread was busy for each tick: sending and collecting garbage included. */
async function play(ticks: number, work: (moved: typeof rows) => void): Promise<{ hertz: number; busyMs: number }> {
  const before = performance.eventLoopUtilization();
  const start = performance.now();
  for (let tick = 0; tick < ticks; tick++) {
    const first = (tick * CHANGES) % ENTITIES;
    const moved = rows.slice(first, first + CHANGES);
    for (const { components } of moved) components.Position = vector();
    work(moved);
    await sleep(Math.max(0, start + (tick + 1) * TICK_MS - performance.now()));
  }
  const hertz = (1000 * ticks) / (performance.now() - start);
  await recorder.flush();
  return { hertz, busyMs: performance.eventLoopUtilization(before).active / ticks };
}

function record(moved: typeof rows): void {
  if (mode === "set") for (const { id, components } of moved) recorder.set(id, "Position", components.Position);
  recorder.commit(mode === "set" ? undefined : { entities });
}

await play(WARM_UP, record);
const recording = await play(ticks, record);
// The loop's own cost is taken off both sides.
const idle = await play(ticks / 4, () => undefined);
const stringifying = await play(ticks / 4, () => JSON.stringify(entities));
await recorder.close();
console.log(
  JSON.stringify({ hertz: recording.hertz, clientMs: recording.busyMs - idle.busyMs, stringifyMs: stringifying.busyMs - idle.busyMs }),
);
