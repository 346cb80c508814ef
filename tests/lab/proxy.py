"""Stands in front of the real API server, and fails in the ways that it can't be made to."""

import contextlib
import http.client
import json
import queue
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from .api import HOST, PORT
from .authority import Authority
from .control_plane import ControlPlane

EVERY_VERB = ("list", "watch", "write")


class Attempt(NamedTuple):
    time: float
    verb: str
    resource: str  # The last part of the path


class Proxy(ThreadingHTTPServer):
    def __init__(self, plane: ControlPlane, authority: Authority | None = None) -> None:
        """`authority` signs its certificate, in place of the cluster's."""
        super().__init__((HOST, 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*(authority or plane.authority).issue("proxy", HOST))
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.upstream_tls = ssl.create_default_context(cafile=plane.authority.certificate)
        self.environment = {"KUBERNETES_SERVICE_PORT": str(self.server_port)}  # For a client that should come here
        self.attempts: list[Attempt] = []
        # Each open watch's resource, by its lines still to send. An empty line ends the watch.
        self.watches: dict[queue.SimpleQueue[bytes], str] = {}
        self.heal()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def refuse(self, status: int, verbs: tuple[str, ...] = EVERY_VERB, retry_after: int | None = None) -> None:
        """Answer new requests with that status. Watches that are open go on."""
        self.retry_after, self.refusals = retry_after, dict.fromkeys(verbs, status)

    def drop_events(self) -> None:
        self.dropping = True

    def go_silent(self) -> None:
        """The open watches carry nothing more, not even their end, and stay connected. New ones work."""
        self.silenced = set(self.watches)

    def end_watches(self, status: int | None = None, *, only: str | None = None, new_ones_too: bool = False) -> None:
        """With a status, they end in an error event. `only` names a resource."""
        event = {"type": "ERROR", "object": _status(status)}
        lines = [json.dumps(event).encode() + b"\n", b""] if status else [b""]
        self.first_lines = lines if new_ones_too else []
        for watch, resource in list(self.watches.items()):
            if only in (None, resource):
                for line in lines:
                    watch.put(line)

    def heal(self) -> None:
        self.refusals: dict[str, int] = {}
        self.retry_after: int | None = None
        self.dropping = False
        self.silenced: set[queue.SimpleQueue[bytes]] = set()
        self.first_lines: list[bytes] = []

    def times(self, verb: str, resource: str, since: float) -> list[float]:
        return [each.time for each in self.attempts if each[1:] == (verb, resource) and each.time >= since]

    def close(self) -> None:
        self.shutdown()
        self.end_watches()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """Clients hang up, and tests kill the API server."""


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self) -> None:
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        verb = "write" if self.command != "GET" else "watch" if "watch=" in query else "list"
        resource = path.rpartition("/")[2]
        proxy.attempts.append(Attempt(time.monotonic(), verb, resource))
        if status := proxy.refusals.get(verb):
            self._answer(status, json.dumps(_status(status)).encode(), proxy.retry_after)
            return
        upstream = http.client.HTTPSConnection(HOST, PORT, context=proxy.upstream_tls)
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers}
        upstream.request(self.command, self.path, body or None, headers)
        reply = upstream.getresponse()
        if verb == "watch" and reply.status == 200:
            self._stream(reply, resource)
        else:
            self._answer(reply.status, reply.read())
            upstream.close()

    do_GET = do_POST = do_PATCH = _serve

    def _answer(self, status: int, body: bytes, retry_after: int | None = None) -> None:
        self._begin(status, {"Content-Length": len(body)} | ({"Retry-After": retry_after} if retry_after else {}))
        self.wfile.write(body)

    def _stream(self, reply: http.client.HTTPResponse, resource: str) -> None:
        lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        for line in self.server.first_lines:
            lines.put(line)

        def follow() -> None:
            with reply, contextlib.suppress(OSError, http.client.HTTPException):
                for line in reply:
                    if lines not in self.server.watches:
                        break
                    if not (self.server.dropping or lines in self.server.silenced):
                        lines.put(line)
            if lines not in self.server.silenced:
                lines.put(b"")

        self.server.watches[lines] = resource
        threading.Thread(target=follow, daemon=True).start()
        try:
            self._begin(200, {"Transfer-Encoding": "chunked"})
            for line in iter(lines.get, b""):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            del self.server.watches[lines]

    def _begin(self, status: int, headers: dict) -> None:
        self.send_response_only(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()


def _status(code: int | None) -> dict:
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "the proxy says no", "code": code}
