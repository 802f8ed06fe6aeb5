"""The queue of committed ticks, and the thread that sends it.

A tick's number is its place after the last durable one, so the queue moves
up by itself when an operator's commit comes between.
"""

import json
import random
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile, islice
from typing import NamedTuple

from ._error import WorldstoreError
from ._server import TEMPORARY, Refusal, Server
from ._table import Edit, State, Table
from ._values import to_json

BATCH_BYTES = 1 << 20
FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 2.0


class Status(NamedTuple):
    """How far a recorder has got."""

    tick: int
    """The newest tick, or -1. An operator's commit moves up those that are not durable."""
    durable: int
    """The newest tick that is known to be stored, or -1."""
    buffered_bytes: int
    error: WorldstoreError | None
    """Why sending is held up, or has stopped."""


@dataclass
class Tick:
    """A line without its number."""

    time: int  # in microseconds; it also tells this game's stored tick from another's of the same number
    inputs: bytes  # their JSON, as a further member of an object, or nothing
    events: bytes  # the JSON of the events, without the brackets
    edits: list[Edit]  # the same events, for the sender's copy of the world
    size: int  # at least the length of the line


class Correction(NamedTuple):
    """What an operator has done, and the game has yet to hear."""

    stored: State
    touches: Callable[[str | None], bool]
    erased: bool  # so any actor that the game has named may be one to forget


def _microseconds(time: str) -> int:
    seconds, _, fraction = time.removesuffix("Z").partition(".")
    return int(datetime.fromisoformat(seconds + "+00:00").timestamp()) * 10**6 + int(fraction.ljust(6, "0"))


class Sender:
    def __init__(self, server: Server, state: State, interval: float) -> None:
        self._server = server
        self._interval = interval
        self._batch_bytes = BATCH_BYTES
        # The world at the durable tick. An erase leaves no record of what it took, so that is found by comparing.
        self._stored = Table()
        self._stored.adopt(state)
        # Guards all that follows. It is never held during a request.
        self.lock = threading.Condition()
        self.correction: Correction | None = None
        self.failure: WorldstoreError | None = None  # once set, nothing more is sent
        self.size = 0
        self._durable = state.tick
        self._queue: deque[Tick] = deque()
        self._settled = 0  # how many ticks have left the queue
        self._urgent = 0  # how many ticks someone waits for
        self._delay: WorldstoreError | None = None
        threading.Thread(target=self._run, name="worldstore", daemon=True).start()

    @property
    def status(self) -> Status:
        with self.lock:
            return Status(self._durable + len(self._queue), self._durable, self.size, self.failure or self._delay)

    def push(self, tick: Tick) -> None:
        with self.lock:
            self._queue.append(tick)
            self.size += tick.size
            if len(self._queue) == 1:
                self.lock.notify_all()

    def flush(self, timeout: float) -> None:
        with self.lock:
            target = self._urgent = self._settled + len(self._queue)
            self.lock.notify_all()
            self.lock.wait_for(lambda: self._settled >= target or self.failure, timeout)
            if self._settled < target:
                cause = self._delay or "the server is slow"
                raise self.failure or WorldstoreError(
                    "timeout", f"{target - self._settled} ticks are not known to be stored: {cause}"
                )

    def stop(self, failure: WorldstoreError) -> None:
        with self.lock:
            self.failure = self.failure or failure
            self.lock.notify_all()

    def _run(self) -> None:
        retry = FIRST_RETRY_SECONDS
        while self._gather():
            try:
                self._send()
                retry = FIRST_RETRY_SECONDS
            except WorldstoreError as error:
                if error.code not in TEMPORARY:
                    return self.stop(error)
                with self.lock:
                    self._delay = error
                    self.lock.wait_for(lambda: self.failure, retry * random.uniform(0.5, 1))
                retry = min(2 * retry, LAST_RETRY_SECONDS)
            except Exception as error:  # the game must not go on believing that it is recorded
                return self.stop(WorldstoreError("internal", f"sending failed: {error!r}"))

    def _gather(self) -> bool:
        """Let a batch build up, until someone waits for it. Return whether to go on."""
        with self.lock:
            self.lock.wait_for(lambda: self._queue or self.failure)
            self.lock.wait_for(
                lambda: self._settled < self._urgent or self.size >= self._batch_bytes or self.failure, self._interval
            )
            return not self.failure

    def _send(self) -> None:
        lines: list[bytes] = []
        size = 0
        with self.lock:
            for number, tick in enumerate(self._queue, self._durable + 1):
                if lines and size + tick.size > self._batch_bytes:
                    break
                size += tick.size
                lines.append(b'{"tick":%d,"time":%d%b,"events":[%b]}\n' % (number, tick.time, tick.inputs, tick.events))
        try:
            self._server.append(self._durable, b"".join(lines))
            self._note_stored(len(lines))
            self._settle(len(lines), self._durable + len(lines))
        except Refusal as error:
            if error.code in ("conflict", "erased"):
                self._give_way(error)
            elif error.code == "too_large" and len(lines) > 1:
                self._batch_bytes = size // 2
            else:
                raise

    def _give_way(self, refusal: Refusal) -> None:
        """Put the queue after an operator's commits or erase, less its changes to the entities that they touch."""
        # The ticks before the operator's were stored by a try whose answer was lost. Only an erase lists them too.
        since = refusal.since
        with self.lock:
            own = set(enumerate((tick.time for tick in self._queue), self._durable + 1))
        others = list(dropwhile(lambda line: (line["tick"], _microseconds(line["time"])) in own, since or []))
        for line in others:
            if "kind" not in line:
                raise WorldstoreError("conflict", f"another game has written tick {line['tick']} of this world")
        generation = self._server.generation
        stored = self._server.state(None if since is None else since[-1]["tick"] if since else self._durable)
        erased = self._server.generation != generation  # also if it came after the refusal
        landed = 0 if since is None else (others[0]["tick"] - 1 if others else stored.tick) - self._durable
        self._note_stored(landed)
        touched = {edit.entity for edit in self._stored.adopt(stored) if edit.changes_value()}
        touched.update(event.get("entity") for line in others for event in line["events"])
        with self.lock:
            if since is None:
                # A rewind, or too much to list: the stored world replaces everything.
                self._settle(len(self._queue), stored.tick)
                self.correction = Correction(stored, lambda _: True, erased)
                return
            self._settle(landed, stored.tick)
            for tick in self._queue:
                events = json.loads(b"[%b]" % tick.events)
                if erased:  # the server does not say which actors it took
                    for event in events:
                        event.pop("actor", None)
                tick.events = to_json([event for event in events if event.get("entity") not in touched])[1:-1]
                tick.edits = [edit for edit in tick.edits if edit.entity not in touched]
            earlier = self.correction or Correction(stored, lambda _: False, False)
            self.correction = Correction(stored, lambda e: e in touched or earlier.touches(e), erased or earlier.erased)

    def _note_stored(self, count: int) -> None:
        """Bring the copy of the world past the first ticks of the queue, without keeping the game waiting."""
        with self.lock:
            ticks = list(islice(self._queue, count))
        for tick in ticks:
            for edit in tick.edits:
                self._stored.apply(edit)

    def _settle(self, count: int, durable: int) -> None:
        with self.lock:
            for _ in range(count):
                self.size -= self._queue.popleft().size
            self._settled += count
            self._durable = durable
            self._delay = None
            self.lock.notify_all()
