"""A client for `worldctl serve`, in the standard library alone, that shows the routes as they are.

A game is better served by the package in clients/python.

Keyword arguments are the routes' parameters, with _ for -, and a list for a repeated one:

    world = World("http://127.0.0.1:7411", "arena")
    world.state(at="10m ago", entity=["ann", "bob"], as_written=True)
"""

import http.client
import json
import time
import urllib.error
import urllib.parse
import urllib.request

# What an answer that never came, or came in part, looks like.
_LOST = (OSError, http.client.HTTPException)


class Error(Exception):
    """The server refused a request. `code` is such as "invalid", "not_found", "busy" or "conflict"."""

    def __init__(self, status, code, message):
        super().__init__(message)
        self.status = status
        self.code = code


class World:
    """One world on one server."""

    def __init__(self, url, name, token=None, timeout=75, patience=30):
        """`timeout` bounds each wait for the server, and `patience` how long append keeps trying, in seconds."""
        self._url = f"{url.rstrip('/')}/v1/worlds/{_quote(name)}"
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = timeout
        self._patience = patience

    def append(self, lines, after=None, generation=None, **options):
        """Store frames and deltas, and return once they are durable.

        Pass the last tick that the game knows of as `after`, or -1 for a new world. If anything
        else has been written since, such as a restore, this raises Error with the code "conflict".
        Pass the `generation` of the state that it loaded, or 0 for a new world. After an erase this
        raises "erased", where the game would otherwise store the data again.
        Sending the same lines twice is harmless, so a lost answer is simply retried.
        """
        body = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._one("POST", "/ticks", dict(options, after=after, generation=generation), body)
            except (Error, *_LOST) as error:
                refused = isinstance(error, Error) and error.status not in (502, 503, 504)
                if refused or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)

    def state(self, **options):
        """The state at a position, as {"tick", "version", "entities", "resources", "generation"}."""
        with self._open("GET", "/state", options) as response:
            return {**json.load(response), "generation": int(response.headers["Worldstore-Generation"])}

    def history(self, **options):
        """Yield who changed what, and when. Write from_ for the parameter from."""
        return self._lines("/history", options)

    def diff(self, from_, to, **options):
        """Yield the net changes between two positions."""
        return self._lines("/diff", dict(options, from_=from_, to=to))

    def tag(self, name, **options):
        """Name a tick."""
        return self._one("PUT", f"/tags/{_quote(name)}", options)

    def fork(self, name, **options):
        """Branch a new world off this one."""
        return self._one("POST", "/fork", dict(options, name=name))

    def restore(self, to, **options):
        """Append the way back to a position."""
        return self._one("POST", "/restore", dict(options, to=to))

    def follow(self, **options):
        """Yield a frame and then a delta for every commit, for ever, reconnecting where it left off."""
        headers: dict[str, str] = {}
        while True:
            try:
                with self._open("GET", "/stream", options, headers=headers) as response:
                    for event in _events(response):
                        line = json.loads(event["data"])
                        if event.get("event") == "error":
                            raise Error(None, line["error"]["code"], line["error"]["message"])
                        headers = {"Last-Event-ID": event["id"]}
                        yield line
            except Error as error:
                if error.code != "unavailable":
                    raise
            except _LOST:
                if not headers:  # it never connected, so the address may be wrong
                    raise
            time.sleep(1)

    def _one(self, method, route, options, body=None):
        with self._open(method, route, options, body) as response:
            return json.load(response)

    def _lines(self, route, options):
        with self._open("GET", route, options) as response:
            rest = b""
            # Unlike reading by line, read1 raises if the answer is cut short.
            while chunk := response.read1(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(json.loads, lines)

    def _open(self, method, route, options, body=None, headers=None):
        given = {name.rstrip("_"): value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if value in ([], ()):
                raise ValueError(f"{name} is empty; leave it out to mean everything")
        url = f"{self._url}{route}?{urllib.parse.urlencode(given, doseq=True)}"
        request = urllib.request.Request(url, body, {**self._headers, **(headers or {})}, method=method)
        try:
            return urllib.request.urlopen(request, timeout=self._timeout)
        except urllib.error.HTTPError as answer:
            with answer:
                try:
                    error = json.load(answer)["error"]
                except (ValueError, KeyError):  # from a proxy, not from the server
                    error = {"code": "unavailable" if answer.code >= 500 else "unknown", "message": answer.reason}
            raise Error(answer.code, error["code"], error["message"]) from None


def _quote(name):
    return urllib.parse.quote(name, safe="").replace(".", "%2E")


def _events(response):
    """Yield each whole server-sent event as a dict of its fields."""
    event = {}
    for line in response:
        if line != b"\n":
            name, _, value = line.decode(errors="replace").rstrip("\n").partition(": ")
            event[name] = value
            continue
        if "data" in event:
            yield event
        event = {}
