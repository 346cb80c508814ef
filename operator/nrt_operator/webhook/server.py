"""The HTTPS server that the API server calls. It has one path, and changes nothing but its own reply."""

import base64
import json
import ssl
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter

from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER
from nrt_operator.core.values.errors import ParseError
from nrt_operator.core.values.names import ADOPTED_LABEL
from nrt_operator.core.values.shape import decode_json, fields, mapping, text
from nrt_operator.service.endpoints import serve_forever

MAX_REQUEST_BYTES = 8 * 2**20  # The API server takes no object over 3 MiB.


class Adopter:
    """Answers AdmissionReviews. It allows every pod, and names our scheduler in those that name the default one."""

    def __init__(self, scheduler_name: str, scheduler_works: Callable[[], bool], registry: CollectorRegistry) -> None:
        self._scheduler_name, self._scheduler_works = scheduler_name, scheduler_works
        self._adopted = Counter("nrt_webhook_adopted_pods", "New pods sent to our scheduler.", registry=registry)

    async def review(self, call: web.Request) -> web.Response:
        scheduler_works = self._scheduler_works()
        try:
            request = mapping(*fields(decode_json(await call.read()), "request"))
            uid, pod = fields(request, "uid", "object")
            response: dict[str, object] = {"uid": text(uid), "allowed": True}
            patch = _adoption(mapping(pod), self._scheduler_name)
        except ParseError as error:
            raise web.HTTPBadRequest(text=f"this is no AdmissionReview of a pod: {error}\n") from error
        if patch and scheduler_works:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
            self._adopted.inc(not request.get("dryRun"))
        reply = web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )
        if not scheduler_works:
            reply.force_close()  # The next call then goes through the Service, to a replica that is ready.
        return reply


def _adoption(pod: Mapping[str, Any], scheduler_name: str) -> list[dict[str, object]]:
    """The JSON patch that adopts the pod. Empty if the pod has chosen another scheduler."""
    metadata, spec = map(mapping, fields(pod, "metadata", "spec"))
    if spec.get("schedulerName") != DEFAULT_SCHEDULER:
        return []
    return [
        {"op": "replace", "path": "/spec/schedulerName", "value": scheduler_name},
        {"op": "add", "path": "/metadata/labels", "value": mapping(metadata.get("labels")) | {ADOPTED_LABEL: "true"}},
    ]


async def serve(adopter: Adopter, port: int, tls: ssl.SSLContext) -> None:
    """Serves `/adopt` until it is cancelled."""
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/adopt", adopter.review)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await serve_forever(runner, None, port, "set --webhook-port to another", tls)
