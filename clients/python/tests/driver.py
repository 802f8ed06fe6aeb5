"""Makes the calls that tests/clients asks for: a JSON command a line in, a JSON answer a line out."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from worldstore import Recorder, Update, WorldstoreError, follow


def nested(depth: int) -> object:
    return [nested(depth - 1)] if depth else 1


cycle: list[object] = []
cycle += [cycle, cycle]

# What a command cannot spell, by the string that stands for it.
STAND_INS: dict[str, Callable[[], object]] = {
    "$half": lambda: "\ud83d",
    "$halfKey": lambda: {"\ud83d": 1},
    "$nan": lambda: math.nan,
    "$infinity": lambda: -math.inf,
    "$cycle": lambda: cycle,
    "$set": lambda: {1},
    "$function": lambda: nested,
    "$otherKeys": lambda: {1: 1, "1": 2},
    "$deepest": lambda: nested(512),
    "$tooDeep": lambda: nested(513),
    "$huge": lambda: "€" * (11 << 20),
}


def revive(members: dict[str, Any]) -> dict[str, Any]:
    return {key: STAND_INS[value]() if isinstance(value, str) and value in STAND_INS else value for key, value in members.items()}


class Driver:
    recorder: Recorder
    spectator: Iterator[Update]

    def run(self, c: dict[str, Any]) -> object:
        timeout = c.get("timeoutMs", 30_000) / 1000
        match c["call"]:
            case "open":
                options = {name.replace("Bytes", "_bytes"): value for name, value in c["options"].items()}
                interval = options.pop("intervalMs", 250) / 1000
                self.recorder = Recorder(**options, interval=interval)
                return dataclasses.asdict(self.recorder.state)
            case "set":
                self.recorder.set(c["entity"], c["component"], c["value"], c.get("actor"))
            case "despawn":
                self.recorder.despawn(c["entity"], c.get("actor"))
            case "commit":
                changes = self.recorder.commit(**c.get("frame", {}), actors=c.get("actors"), inputs=c.get("inputs"))
                return [change._asdict() for change in changes]
            case "flush":
                self.recorder.flush(timeout)
            case "close":
                self.recorder.close(timeout)
            case "status":
                tick, durable, size, error = self.recorder.status
                return {"tick": tick, "durable": durable, "bufferedBytes": size, "error": error and error.code}
            case "follow":
                self.spectator = follow(**c["options"])
            case _:
                update = next(self.spectator)
                return {**update._asdict(), "changes": [change._asdict() for change in update.changes]}
        return None


driver = Driver()
for line in sys.stdin.buffer:
    try:
        answer = {"result": driver.run(json.loads(line, object_hook=revive))}
    except WorldstoreError as error:
        answer = {"code": error.code, "message": str(error)}
    print(json.dumps(answer), flush=True)
