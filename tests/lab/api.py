"""A small client of the API server. A refused request raises `urllib.error.HTTPError`."""

import json
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HOST, PORT = "127.0.0.1", 6443
SERVER = f"https://{HOST}:{PORT}"
IN_CLUSTER = {"KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": str(PORT)}
TOPOLOGIES = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"


class Api:
    def __init__(self, authority: Path, token: str) -> None:
        self.authority, self.token = authority, token
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)

    def as_user(self, token: str) -> "Api":
        return Api(self.authority, token)

    def get(self, path: str) -> Any:
        return self.request("GET", path)

    def items(self, path: str) -> list[dict]:
        return self.get(path)["items"]

    def create(self, path: str, body: dict) -> dict:
        return self.request("POST", path, body)

    def patch(self, path: str, body: dict) -> dict:
        return self.request("PATCH", path, body, "application/merge-patch+json")

    def delete(self, path: str) -> dict:
        return self.request("DELETE", path)

    def exists(self, path: str) -> bool:
        try:
            self.get(path)
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return False
        return True

    def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Any:
        with self._open(method, path, body, content_type, timeout=60) as reply:
            text = reply.read().decode()
        return json.loads(text) if text.startswith("{") else text

    def watch(self, path: str) -> Iterator[dict]:
        """Each object as it is now, then every change. A watch that names no version can stay silent on 1.34."""
        listed = self.get(path)
        yield from ({"type": "ADDED", "object": body} for body in listed["items"])
        query = f"watch=1&resourceVersion={listed['metadata']['resourceVersion']}"
        yield from self.events(f"{path}{'&' if '?' in path else '?'}{query}")

    def events(self, path: str) -> Iterator[dict]:
        """Those of a watch that the path asks for."""
        with self._open("GET", path) as reply:
            yield from map(json.loads, reply)

    def write_kubeconfig(self, path: Path, server: str = SERVER) -> Path:
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority": str(self.authority)}}],
            "users": [{"name": "lab", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        }
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def _open(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        timeout: float | None = None,
    ) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type, "User-Agent": "lab"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(SERVER + path, data, headers, method=method)
        try:
            return self._opener.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            with error:
                error.msg = f"{method} {path}: {error.read().decode()}"
            raise
