"""An API server with pods and nothing else, whose lists, watches and failures a test scripts."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from nrt_operator.kube.login import Login

PODS = {"name": "pods", "singularName": "pod", "kind": "Pod", "namespaced": True, "verbs": ["list", "watch", "patch"]}
RESOURCES = [PODS, PODS | {"name": "namespaces", "singularName": "namespace", "kind": "Namespace", "namespaced": False}]


def pod(name, version=1, **metadata):
    identity = {"name": name, "namespace": "ns", "uid": name, "resourceVersion": str(version)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": identity | metadata}


async def until(condition, seconds=20):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110 - The conditions are on plain state.
            await asyncio.sleep(0.005)


class ScriptedApi:
    def __init__(self, *pods):
        self.pods = list(pods)
        self.requests = []
        self.refuse = lambda request: None  # May return a reply.
        self.watch = None  # The open watch's events still to send. None ends it.

    def asked(self, verb):
        """The query of each request for pods: `list`, `watch`, or a method such as `PATCH`."""
        return [query for seen, path, query in self.requests if seen == verb and "/pods" in path]

    async def send(self, kind, body):
        await until(lambda: self.watch)
        self.watch.put_nowait({"type": kind, "object": body})

    async def end_watch(self, code=None):
        await until(lambda: self.watch)
        watch, self.watch = self.watch, None
        if code:
            watch.put_nowait({"type": "ERROR", "object": {"code": code}})
        watch.put_nowait(None)

    @asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield Login(f"http://127.0.0.1:{runner.addresses[0][1]}", ssl.create_default_context, str)
        finally:
            await runner.cleanup()

    async def _answer(self, request):
        verb = request.method if request.method != "GET" else "watch" if "watch" in request.query else "list"
        self.requests.append((verb, request.path, dict(request.query)))
        if (refusal := self.refuse(request)) is not None:
            return refusal
        if verb == "watch":
            return await self._stream(request)
        discovery = {"/api": {"versions": ["v1"]}, "/apis": {"groups": []}, "/api/v1": {"resources": RESOURCES}}
        return web.json_response(discovery.get(request.path) or self._page(request.query))

    def _page(self, query):
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(self.pods)))
        more = {"continue": str(end)} if end < len(self.pods) else {}
        return {"metadata": {"resourceVersion": "100"} | more, "items": self.pods[start:end]}

    async def _stream(self, request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        self.watch = events = asyncio.Queue()
        try:
            while event := await events.get():
                await reply.write(json.dumps(event).encode() + b"\n")
        finally:
            if self.watch is events:
                self.watch = None
        return reply
