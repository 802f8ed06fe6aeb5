import contextlib
import http.client
import json
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._error import WorldstoreError
from ._table import State

# The server's own --timeout, and a little more.
SILENCE_SECONDS = 75

TEMPORARY = ("unavailable", "timeout", "busy", "internal")

# One line of a recording: a frame or a delta.
Line = dict[str, Any]
Query = Mapping[str, str | int | Sequence[str] | None]


class Refusal(WorldstoreError):
    """An error from the server, or from a proxy in front of it. `since` is what a conflict has missed."""

    def __init__(self, body: dict[str, Any], status: int = 0) -> None:
        error = body["error"] if isinstance(body.get("error"), dict) else {}
        code = "too_large" if status == 413 else "unavailable" if status >= 500 or status in (408, 429) else "invalid"
        super().__init__(error.get("code", code), error.get("message", f"the answer had the status {status}"))
        self.since: list[Line] | None = error.get("since")


class Server:
    """The routes of one world."""

    def __init__(self, url: str, world: str, version: int, token: str | None) -> None:
        self.version = version
        self._url = urllib.parse.urlsplit(f"{url.rstrip('/')}/v1/worlds/{urllib.parse.quote(world, safe='')}")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Of the last state that was loaded, so that the server can say when an erase has overtaken it.
        self.generation: str | None = "0"
        if self._url.scheme not in ("http", "https"):
            raise WorldstoreError("invalid", f"the URL {url!r} must begin with http:// or https://")

    @contextlib.contextmanager
    def request(
        self, route: str, query: Query, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Give a successful response, whose body is still to be read."""
        given = {name: value for name, value in {**query, "version": self.version}.items() if value is not None}
        for name, value in given.items():
            if value in ([], ()):
                raise WorldstoreError("invalid", f"{name} is empty; leave it out to mean everything")
        target = f"{self._url.path}/{route}?{urllib.parse.urlencode(given, doseq=True)}"
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        try:
            with contextlib.closing(connect(self._url.netloc, timeout=SILENCE_SECONDS)) as connection:
                # A server that refuses a long body hangs up on it, but has answered.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    connection.request("GET" if body is None else "POST", target, body, {**self._headers, **(headers or {})})
                with connection.getresponse() as response:
                    if response.status != 200:
                        is_json = "json" in response.getheader("Content-Type", "")
                        raise Refusal(json.load(response) if is_json else {}, response.status)
                    yield response
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise WorldstoreError("unavailable", f"no answer from the server: {error}") from error

    def state(self, at: int | None = None) -> State:
        """Load the head, or an earlier tick, in this build's version."""
        with self.request("state", {"at": at}) as response:
            line = json.load(response)
        if line["version"] != self.version:
            raise WorldstoreError(
                "invalid", f"the world is at version {line['version']}; store a schema that leads to version {self.version}"
            )
        self.generation = response.getheader("Worldstore-Generation")
        return State(line["tick"], line["version"], line["entities"], line["resources"])

    def append(self, after: int, body: bytes) -> None:
        """Return once the lines are durable. Sending them again is harmless."""
        with self.request("ticks", {"after": after, "generation": self.generation}, body) as response:
            json.load(response)
