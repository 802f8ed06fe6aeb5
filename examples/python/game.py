"""A tiny game that keeps its world in `worldctl serve`. Each run goes on where the last one stopped.

    python3 game.py [URL]

It takes the token, if the server wants one, from WORLDSTORE_TOKEN.
"""

import math
import os
import sys

from worldstore import Error, World

BATCH = 20


def load(world):
    """Return the head, the generation and the entities, or those of a new game."""
    try:
        state = world.state()
        return state["tick"], state["generation"], state["entities"]
    except Error as error:
        if error.code != "not_found":
            raise
        return -1, 0, {f"miner-{n}": {"Orbit": n, "Gold": 0} for n in (1, 2, 3)}


def step(tick, miner):
    angle = tick / (10 * miner["Orbit"])
    position = {"x": round(miner["Orbit"] * math.cos(angle), 3), "y": round(miner["Orbit"] * math.sin(angle), 3)}
    return {**miner, "Position": position, "Gold": miner["Gold"] + 1}


def play(world, head, generation, entities):
    """Play one batch of ticks and save it. Whole frames are sent; the server stores only what changed."""
    frames = []
    for tick in range(head + 1, head + 1 + BATCH):
        entities = {name: step(tick, miner) for name, miner in entities.items()}
        frames.append({"tick": tick, "entities": entities})
    try:
        saved = world.append(frames, after=head, generation=generation)
    except Error as error:
        if error.code not in ("conflict", "erased"):
            raise
        print("the world has changed under the game, which reloads")
        return play(world, *load(world))
    print(f"saved up to tick {saved['head']}: miner-1 has {entities['miner-1']['Gold']} gold")
    return frames[-1]["tick"], generation, entities


def main():
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:7411"
    world = World(url, "mine", token=os.environ.get("WORLDSTORE_TOKEN"))
    game = play(world, *load(world))
    world.tag("checkpoint", force=True)
    game = play(world, *game)

    # An operator rolls the world back while the game runs. Thanks to `after`, the game finds out,
    # as it would of an erase thanks to `generation`.
    restored = world.restore("checkpoint")
    print(f"restored the checkpoint as tick {restored['head']}")
    play(world, *game)

    for change in world.diff("checkpoint", "head", entity="miner-1", only="Gold"):
        print(f"since the checkpoint, {change['component']} went from {change['before']} to {change['after']}")
    spectator = world.follow(from_="head-1", entity="miner-2", only="Gold")
    frame, delta = next(spectator), next(spectator)
    print(f"a spectator sees {frame['entities']}, then {delta['events'][0]['data']}")


if __name__ == "__main__":
    main()
