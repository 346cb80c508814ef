"""Asks the kubelet's own HTTPS server for its configuration, and whether its pod sources are ready."""

import hashlib
import re
import ssl
from base64 import b64decode
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from nrt_operator.core.accounting.snapshot import KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError, ParseError
from nrt_operator.core.values.shape import decode_json, fields, mapping
from nrt_operator.sources.files import MIB, read_bytes
from nrt_operator.sources.kubelet_config import parse_config
from nrt_operator.sources.node_files import NodeFiles

TIMEOUT = 2.0

_FIRST_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----", re.DOTALL)

Trust = ssl.SSLContext | aiohttp.Fingerprint


def own_certificate(path: Path, files: NodeFiles) -> aiohttp.Fingerprint | None:
    """Trusts exactly the certificate that a self-signed kubelet keeps on its node. None if there is none.

    Its names and dates don't matter then. The kubelet never renews it, and goes on serving it after its year.
    """
    try:
        found = _FIRST_CERTIFICATE.search(read_bytes(path, MIB, files))
        return aiohttp.Fingerprint(hashlib.sha256(b64decode(found[1])).digest()) if found else None
    except (ParseError, ValueError):
        return None


class KubeletServer(NamedTuple):
    """How to be sure of the kubelet, and how to log in to it. The methods raise KubeletConfigError."""

    trusts: Sequence[Trust]  # Any one will do. The token is sent only after one has.
    authorization: str | None

    async def read_config(self, url: str) -> KubeletConfig:
        async with self._get(url, needs="`get nodes/configz`, from 1.33") as reply:
            return parse_config(mapping(*fields(decode_json(await reply.read()), "kubeletconfig")))

    async def are_sources_ready(self, url: str) -> bool:
        """Whether its metrics have one that only its housekeeping sets, which waits for all pod sources.

        See HandlePodCleanups in kubelet_pods.go.
        """
        async with self._get(url, needs="`get nodes/metrics`") as reply:
            async for line in reply.content:
                if line.startswith(b"kubelet_desired_pods{"):
                    return True
            return False

    @asynccontextmanager
    async def _get(self, url: str, needs: str) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT)) as session,
                await self._connect(session, url) as reply,
            ):
                if reply.status in (401, 403):
                    raise KubeletConfigError(f"{url} answered {reply.status} (it needs {needs})")
                if reply.status != 200:
                    raise KubeletConfigError(f"{url} answered {reply.status}")
                yield reply
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError, ParseError) as error:
            raise KubeletConfigError(f"can't read {url}: {str(error) or 'no answer'}") from error

    async def _connect(self, session: aiohttp.ClientSession, url: str) -> aiohttp.ClientResponse:
        headers = {"Authorization": self.authorization} if self.authorization else {}
        for trust in self.trusts:
            try:
                return await session.get(url, headers=headers, ssl=trust, allow_redirects=False)
            except (aiohttp.ClientSSLError, aiohttp.ServerFingerprintMismatch):
                continue
        raise KubeletConfigError(
            f"neither the cluster's CA nor the node's pki/kubelet.crt verifies {url} (see --kubelet-insecure-tls)"
        )
