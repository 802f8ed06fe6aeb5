import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from ._error import WorldstoreError
from ._values import encode

ABSENT = b"null"

Components = Mapping[str, object]


@dataclass
class State:
    """A world as the server gives it. The tick is -1 if it has none."""

    tick: int
    version: int
    entities: dict[str, dict[str, Any]]
    resources: dict[str, Any]


class Change(NamedTuple):
    """One component to set or remove. An entity exists for as long as it has a component."""

    entity: str | None
    """None for a resource."""
    component: str
    data: Any
    """None removes the component."""


class Edit(NamedTuple):
    """A change, with its values as JSON."""

    entity: str | None
    component: str
    before: bytes
    after: bytes

    def to_change(self) -> Change:
        return Change(self.entity, self.component, json.loads(self.after))

    def changes_value(self) -> bool:
        """Return whether it does more than respell a value. The server stores no other edit."""
        return bool(_meaning(self.before) != _meaning(self.after))


def _meaning(text: bytes) -> Any:
    """Parse JSON so that 1 equals 1.0 and, unlike in Python, not true."""
    return json.loads(text, parse_int=lambda digits: (Decimal(digits),), parse_float=lambda digits: (Decimal(digits),))


class Table:
    """The JSON of every value of a world, by which changes are found."""

    def __init__(self) -> None:
        self._rows: dict[str | None, dict[str, bytes]] = {}

    def edit(self, entity: str | None, component: str, value: object) -> Edit:
        """Return the edit that gives a component a value. It may change nothing."""
        before = self._rows.get(entity, {}).get(component, ABSENT)
        return Edit(entity, component, before, encode(value, entity, component))

    def diff_entity(self, entity: str | None, components: Components) -> list[Edit]:
        """Return the edits that leave an entity with just these components."""
        if not isinstance(components, Mapping):
            raise WorldstoreError("invalid", f"the components of {entity!r:.40} must be a mapping")
        edits = [self.edit(entity, component, value) for component, value in components.items()]
        edits += [self.edit(entity, component, None) for component in self._rows.get(entity, {}) if component not in components]
        return [edit for edit in edits if edit.before != edit.after]

    def diff(
        self,
        entities: Mapping[str, Components] | None,
        resources: Components | None,
        wanted: Callable[[str | None], bool] = lambda _: True,
    ) -> list[Edit]:
        """Return the edits that lead to a frame, for the entities that are wanted. None leaves that part as it is."""
        rows: dict[str | None, Components] = {}
        if entities is not None:
            rows.update(entities.items())
            rows.update((entity, {}) for entity in self._rows if entity is not None and entity not in entities)
        if resources is not None:
            rows[None] = resources
        return [edit for entity, components in rows.items() if wanted(entity) for edit in self.diff_entity(entity, components)]

    def adopt(self, state: State, wanted: Callable[[str | None], bool] = lambda _: True) -> list[Edit]:
        """Make the wanted entities as they are in a state, and return what that changed."""
        edits = self.diff(state.entities, state.resources, wanted)
        for edit in edits:
            self.apply(edit)
        return edits

    def apply(self, edit: Edit) -> None:
        row = self._rows.setdefault(edit.entity, {})
        if edit.after != ABSENT:
            row[edit.component] = edit.after
        else:
            row.pop(edit.component, None)
        if not row:
            del self._rows[edit.entity]
