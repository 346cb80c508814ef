"""Makes the webhook's certificate, has the API server trust it, and renews it.

Each replica signs its own and adds it to the configuration's `caBundle`. Its key never leaves its memory, so there is
no Secret to guard, and nothing for Helm to generate or to keep.
"""

import asyncio
import base64
import logging
import os
import ssl
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import STRATEGIC_MERGE, ApiServer
from nrt_operator.service.health import Health

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
LIFETIME = timedelta(days=30)
RENEW_BEFORE = LIFETIME / 2
MAX_TRUSTED = 32  # A replica that keeps restarting leaves one behind each time.
CHECK_SECONDS = 5.0
RETRY_SECONDS = 1.0

_CLOCK_SKEW = timedelta(hours=1)

logger = logging.getLogger(__name__)


class _Identity(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey


class CertificateKeeper:
    """A loop that keeps a trusted certificate in `tls`."""

    def __init__(
        self,
        api: ApiServer,
        configuration: str,
        health: Health,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._api, self._path, self._health, self._now = api, f"{CONFIGURATIONS}/{configuration}", health, now
        self._identities: list[_Identity] = []  # The one in use, and during a renewal the next

    async def run(self) -> None:
        while True:
            try:
                await self.reconcile()
            except ApiError as error:
                if error.status != 409:  # Another replica wrote first.
                    self._health.report("certificate", error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._health.report("certificate", None)
                self._health.started = True
                await asyncio.sleep(CHECK_SECONDS)

    async def reconcile(self) -> None:
        """A renewal takes two calls, so that every API server trusts the new certificate before it is shown."""
        configuration, now = await self._api.request("GET", self._path), self._now()
        webhook = configuration["webhooks"][0]
        trusted = _decode_bundle(webhook["clientConfig"].get("caBundle", ""))
        if not self._identities or self._identities[-1].certificate.not_valid_after_utc - now < RENEW_BEFORE:
            host = "{name}.{namespace}.svc".format(**webhook["clientConfig"]["service"])
            self._identities.append(_issue(host, now))
        elif self._identities[-1].certificate in trusted:
            del self._identities[:-1]
        _load(self.tls, self._identities[0])

        ours = [identity.certificate for identity in self._identities]
        if any(certificate not in trusted for certificate in ours):
            others = [each for each in trusted if each not in ours and each.not_valid_after_utc > now]
            bundle = _encode_bundle([*others, *ours][-MAX_TRUSTED:])
            patch = {
                "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
                "webhooks": [{"name": webhook["name"], "clientConfig": {"caBundle": bundle}}],
            }
            await self._api.request("PATCH", self._path, patch, STRATEGIC_MERGE)
            logger.info("published the certificate", extra={"expires": ours[-1].not_valid_after_utc})


def _issue(host: str, now: datetime) -> _Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # A name of its own, since a verifier may try only the first trusted certificate that has the issuer's name.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"nrt-operator {serial:x}")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), serial, now - _CLOCK_SKEW, now + LIFETIME)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    return _Identity(builder.sign(key, hashes.SHA256()), key)


def _load(tls: ssl.SSLContext, identity: _Identity) -> None:
    """OpenSSL takes a key only from a file, so it gets one that is only in memory."""
    with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as file:
        file.write(identity.certificate.public_bytes(Encoding.PEM))
        file.write(identity.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}")


def _decode_bundle(bundle: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(bundle))
    except ValueError:  # Empty, or someone's placeholder
        return []


def _encode_bundle(certificates: Sequence[x509.Certificate]) -> str:
    return base64.b64encode(b"".join(each.public_bytes(Encoding.PEM) for each in certificates)).decode()
