import time
from collections.abc import Mapping
from typing import NamedTuple

from ._error import WorldstoreError
from ._sender import Sender, Status, Tick
from ._server import Refusal, Server
from ._table import Change, Components, Edit, State, Table
from ._values import encode, quote

# Room for all of a line but its events and inputs.
LINE_BYTES = 96


class Event(NamedTuple):
    """An edit of the open tick, as it will be sent."""

    edit: Edit
    json: bytes


def _to_event(edit: Edit, actor: str | None) -> Event:
    entity = b"" if edit.entity is None else b'"entity":%b,' % quote(edit.entity)
    by = b"" if actor is None else b',"actor":%b' % quote(actor)
    return Event(edit, b'{%b"component":%b,"data":%b%b}' % (entity, quote(edit.component), edit.after, by))


def _size(events: list[Event]) -> int:
    return sum(len(event.json) + 1 for event in events)


class Recorder:
    """Records one world, from one thread. Close it, or use it in a `with` block.

    Only opening, `flush` and `close` wait for the server. A call that fails with
    "invalid" or "too_large" for its arguments has changed nothing.
    """

    state: State
    """The world as it was opened, for the game to start from. The game may change it."""

    def __init__(
        self,
        url: str,
        world: str,
        *,
        version: int = 1,
        token: str | None = None,
        interval: float = 0.25,
        buffer_bytes: int = 64 << 20,
        tick_bytes: int = 64 << 20,
    ) -> None:
        """Load a world. The first commit creates a missing one.

        version: the one that this build was made for. A newer world is refused with "too_old".
        interval: how many seconds ticks gather before they are sent.
        buffer_bytes: the most JSON that waits for the server, unless it is a single tick.
        tick_bytes: the most JSON in a tick. Keep it within the server's --max-body.
        """
        for name, value in {"interval": interval, "buffer_bytes": buffer_bytes, "tick_bytes": tick_bytes}.items():
            if not value > 0:
                raise WorldstoreError("invalid", f"{name} must be above 0")
        server = Server(url, world, version, token)
        try:
            self.state = server.state()
        except Refusal as error:
            if error.code not in ("not_found", "out_of_range"):
                raise
            self.state = State(-1, version, {}, {})
        self._table = Table()
        self._table.adopt(self.state)
        self._buffer_bytes = buffer_bytes
        self._tick_bytes = tick_bytes
        self._events: list[Event] = []  # the open tick
        self._size = LINE_BYTES
        self._sender = Sender(server, self.state, interval)

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            self._events = []  # half a tick must not be stored
        self.close()

    @property
    def status(self) -> Status:
        return self._sender.status

    def set(self, entity: str | None, component: str, value: object, actor: str | None = None) -> None:
        """Set a component, or a resource if the entity is None. The value is copied, and None removes it."""
        edit = self._table.edit(entity, component, value)
        if edit.before != edit.after:
            self._record([_to_event(edit, actor)])

    def despawn(self, entity: str, actor: str | None = None) -> None:
        """Remove all of an entity's components."""
        quote(entity)
        self._record([_to_event(edit, actor) for edit in self._table.diff_entity(entity, {})])

    def commit(
        self,
        entities: Mapping[str, Components] | None = None,
        resources: Components | None = None,
        *,
        actors: Mapping[str, str] | None = None,
        inputs: object = None,
    ) -> list[Change]:
        """End a tick: what was set since the last one, and then whatever differs in the entities and resources.

        Whatever they lack is removed. `actors` says who caused their changes, by entity id,
        and `inputs` is any JSON to keep with the tick.

        Return what an operator has changed or erased, which the game must apply before its next tick.
        If this fails with "buffer_full", play on: the changes go into the next tick that fits.
        """
        sender = self._sender
        inputs_json = b"" if inputs is None else b',"inputs":%b' % encode(inputs, None, "inputs")
        edits = self._table.diff(entities, resources)
        self._record([_to_event(e, actors.get(e.entity) if actors and e.entity else None) for e in edits], len(inputs_json))

        with sender.lock:
            if sender.size > 0 and sender.size + self._size + len(inputs_json) > self._buffer_bytes:
                self._keep_net_changes()
                raise WorldstoreError("buffer_full", f"the buffer is full: {sender.status.error or 'the server is behind'}")
            corrections = []
            if sender.correction:
                stored, touches, erased = sender.correction
                sender.correction = None
                self._events = [event for event in self._events if not touches(event.edit.entity)]
                if erased:
                    self._events = [_to_event(event.edit, None) for event in self._events]
                corrections = self._table.adopt(stored, touches)
            events = b",".join(event.json for event in self._events)
            edits = [event.edit for event in self._events]
            sender.push(Tick(time.time_ns() // 1000, inputs_json, events, edits, self._size + len(inputs_json)))
        self._events, self._size = [], LINE_BYTES
        return [edit.to_change() for edit in corrections]

    def flush(self, timeout: float = 30) -> None:
        """Return once the ticks committed so far are durable. After a "timeout", sending goes on."""
        self._sender.flush(timeout)

    def close(self, timeout: float = 30) -> None:
        """Commit any changes that are left, flush, and stop even if that fails."""
        try:
            self.flush(timeout)  # which makes room
            if self._events:
                self.commit()
            self.flush(timeout)
        finally:
            self._sender.stop(WorldstoreError("closed", "the recorder is closed"))

    def _record(self, events: list[Event], spare_bytes: int = 0) -> None:
        """Add all of the events to the open tick, or none."""
        if self._sender.failure:
            raise self._sender.failure.with_traceback(None)
        size = self._size + _size(events)
        if size + spare_bytes > self._tick_bytes:
            raise WorldstoreError(
                "too_large", f"the tick would take {size + spare_bytes} bytes, and tick_bytes is {self._tick_bytes}"
            )
        self._size = size
        for event in events:
            self._table.apply(event.edit)
        self._events += events

    def _keep_net_changes(self) -> None:
        """Keep the open tick from outgrowing the world while the buffer is full."""
        last: dict[tuple[str | None, str], Event] = {}
        for event in self._events:
            key = event.edit.entity, event.edit.component
            last[key] = Event(event.edit._replace(before=last.get(key, event).edit.before), event.json)
        self._events = [event for event in last.values() if event.edit.before != event.edit.after]
        self._size = LINE_BYTES + _size(self._events)
