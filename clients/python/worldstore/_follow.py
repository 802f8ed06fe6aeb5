import json
import random
import time
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

from ._error import WorldstoreError
from ._server import TEMPORARY, Line, Query, Refusal, Server
from ._table import Change, Edit, Table

RECONNECT_SECONDS = 0.5


class Update(NamedTuple):
    """What takes a spectator to a tick."""

    tick: int
    version: int
    changes: list[Change]


def follow(
    url: str, world: str, *, version: int = 1, token: str | None = None, query: Query | None = None
) -> Generator[Update, None, None]:
    """Yield the whole world as changes, and then every tick's.

    Once it has connected, it waits out any outage and goes on where it left off. `query` holds
    the parameters of the stream route, such as {"from": "1m ago", "only": ["Position"]}.
    """
    server = Server(url, world, version, token)
    table = Table()
    headers: dict[str, str] = {}
    connected = False
    while True:
        try:
            with server.request("stream", query or {}, headers=headers) as response:
                connected = True
                for event in _server_sent_events(response):
                    line = json.loads(event[b"data"])
                    if event.get(b"event") == b"error":
                        raise Refusal(line)
                    headers["Last-Event-ID"] = event[b"id"].decode()
                    yield Update(line["tick"], line["version"], _advance(table, line))
        except WorldstoreError as error:
            if not connected or error.code not in TEMPORARY:
                raise
        time.sleep(RECONNECT_SECONDS * random.uniform(0.5, 1.5))


def _advance(table: Table, line: Line) -> list[Change]:
    """Apply a frame or a delta, and return what it changed."""
    changes = []

    def apply(edits: list[Edit]) -> None:
        for edit in edits:
            table.apply(edit)
            changes.append(edit.to_change())

    apply(table.diff(line.get("entities"), line.get("resources")))
    for event in line.get("events", []):
        if "component" in event:
            apply([table.edit(event.get("entity"), event["component"], event["data"])])
        else:
            apply(table.diff_entity(event["entity"], {}))
    return changes


def _server_sent_events(lines: Iterable[bytes]) -> Iterator[dict[bytes, bytes]]:
    """Yield the fields of each whole event that has data."""
    fields: dict[bytes, bytes] = {}
    for line in lines:
        if line == b"\n":
            if b"data" in fields:
                yield fields
            fields = {}
        name, _, value = line.rstrip(b"\n").partition(b": ")
        fields[name] = value
