"""The first release's classes that have changed shape, as thin wrappers over today's."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import kopf

from nrt_operator.agent.api_view import ApiView
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube import kopf_runner
from nrt_operator.kube.client import Body
from nrt_operator.kube.kopf_session import KopfSession
from nrt_operator.kube.login import Login
from nrt_operator.kube.watch_cache import WatchCache

T = TypeVar("T")
OnError = Callable[[ApiError | None], None]


class Mirror(WatchCache[T]):
    """A WatchCache that takes a list in one piece."""

    def replace_all(self, listing: bytes) -> Body:
        return self.read_page(listing, first=True)


class ClusterView(ApiView):
    """An ApiView with the old name for its caches."""

    @property
    def mirrors(self) -> list[WatchCache[Any]]:
        return self.caches


class WatchRequests(KopfSession):
    """A KopfSession with the old name for its caches."""

    def __init__(self, login: Login, mirrors: Sequence[WatchCache[Any]], on_error: OnError) -> None:
        super().__init__(login, mirrors, on_error)


class Watches(kopf_runner.Watches):
    """Watches that make their own handler for each cache."""

    def __init__(self, login: Login, mirrors: Sequence[WatchCache[Any]], on_error: OnError) -> None:
        registry = kopf_runner.new_registry()
        for cache in mirrors:
            kopf.on.event(cache.api_version, cache.plural, id=cache.plural, param=cache, registry=registry)(_apply)
        super().__init__(login, registry, mirrors, on_error)


@kopf_runner.relist_on_error
async def _apply(event: kopf.RawEvent, param: WatchCache[Any], **_: Any) -> None:
    param.apply(event["type"] or "", event["object"])
