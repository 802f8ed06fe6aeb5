// A miniplex game that keeps its world in `worldctl serve`. Each run plays a second more.
//
//   npm ci && npm run example [URL]
import { setTimeout as sleep } from "node:timers/promises";
import { World } from "miniplex";
import { persist } from "./glue.js";

interface Miner {
  id: string;
  position?: { x: number; y: number };
  gold?: number;
}

const world = new World<Miner>();
const url = process.argv[2] ?? "http://127.0.0.1:7411";
const { recorder, commit } = await persist(world, { url, world: "quarry", token: process.env.WORLDSTORE_TOKEN });
if (world.size === 0) {
  for (const id of ["ann", "bob"]) world.add({ id, position: { x: 0, y: 0 }, gold: 0 });
}

const miners = world.with("position", "gold");
for (let tick = 0; tick < 60; tick++) {
  for (const miner of miners) {
    miner.position.x += Math.random() - 0.5;
    miner.gold++;
  }
  commit();
  await sleep(1000 / 60);
}
await recorder.close();
console.log(`saved up to tick ${recorder.status.durable}: ${miners.size} miners have ${miners.first?.gold} gold each`);
