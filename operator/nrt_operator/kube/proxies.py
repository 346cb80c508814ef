"""Chooses the proxy for an API server as kubectl does: apimachinery's `NewProxierWithNoProxyCIDR`."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from nrt_operator.core.values.errors import ApiError


def choose_proxy(server: str, configured: str = "") -> str | None:
    """The proxy to use, if any. `configured` is the kubeconfig's proxy-url, which NO_PROXY doesn't override."""
    url = urlsplit(server)
    proxy = configured or ("" if _is_exempt(url) else _variable(f"{url.scheme}_proxy"))
    scheme, has_scheme, _ = proxy.partition("://")
    if not has_scheme:
        return f"http://{proxy}" if proxy else None
    if scheme not in ("http", "https"):
        kind = "a SOCKS proxy" if scheme.startswith("socks") else "a proxy"
        raise ApiError(f"{kind} ({scheme}://) is not supported; use an HTTP proxy, or point nrt at `kubectl proxy`")
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_exempt(url: SplitResult) -> bool:
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    for rule in ("localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").lower().replace(" ", "").split(",")):
        with suppress(ValueError):
            if ip_address(host) in ip_network(rule, strict=False):
                return True
        name = rule.removesuffix(f":{port}").strip("[]").removeprefix("*")
        if rule == "*" or host == name or (name and host.endswith(f".{name.removeprefix('.')}")):
            return True
    return False
