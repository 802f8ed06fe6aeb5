"""Turns names and values into JSON, and refuses whatever the server would refuse later."""

import functools
import json
import re

from ._error import WorldstoreError

MAX_VALUE_BYTES = 32 << 20
MAX_DEPTH = 512
MAX_NAME_BYTES = 1024

_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":"))


def to_json(value: object) -> bytes:
    return _encoder.encode(value).encode()


@functools.lru_cache(maxsize=1 << 16)
def quote(name: str) -> bytes:
    """Return an id, or the name of a component or an actor, as JSON."""
    if not isinstance(name, str) or not 0 < len(name.encode(errors="replace")) <= MAX_NAME_BYTES:
        raise WorldstoreError("invalid", f"a name must be a string of 1 to {MAX_NAME_BYTES} bytes: {name!r:.40}")
    if re.search(r"[\ud800-\udfff\ufdd0-\ufdd3]", name):
        raise WorldstoreError("invalid", f"the name {name!r:.40} holds half a character, or a reserved one")
    return to_json(name)


def encode(value: object, entity: str | None, component: str) -> bytes:
    """Return a value as JSON, where null means absent. The entity and the component are for errors."""
    try:
        _check(value, 1)
        text = to_json(value)
        if len(text) <= MAX_VALUE_BYTES:
            return text
        code, cause = "too_large", f"the value is over {MAX_VALUE_BYTES >> 20} MiB"
    except (TypeError, ValueError, RecursionError) as error:
        code, cause = "invalid", str(error)
    place = f"{component!r:.40}" if entity is None else f"{component!r:.40} of entity {entity!r:.40}"
    raise WorldstoreError(code, f"{place}: {cause}")


def _check(value: object, depth: int) -> None:
    """Find what the encoder would change without a word, or the server refuse."""
    if not isinstance(value, (dict, list, tuple)):
        return
    if depth > MAX_DEPTH:
        raise ValueError(f"the value contains itself, or is over {MAX_DEPTH} levels deep")
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        raise TypeError("a key is not a string")
    for item in value.values() if isinstance(value, dict) else value:
        _check(item, depth + 1)
