"""TLS contexts for the API server and the kubelet."""

import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nrt_operator.core.values.errors import ApiError


class Certificates(NamedTuple):
    """What a TLS context is made from, in PEM."""

    authority: bytes | None  # Empty for the system's, and None to verify nothing
    client: bytes = b""  # With its key


class RotatingTls:
    """Gives a TLS context, which is made anew whenever the certificates have changed."""

    def __init__(self, read: Callable[[], Certificates]) -> None:
        self._read = read
        self._certificates = read()
        self._context = _make_context(self._certificates)

    def __call__(self) -> ssl.SSLContext:
        if (certificates := self._read()) != self._certificates:
            self._context, self._certificates = _make_context(certificates), certificates
        return self._context


def unverified_tls() -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _make_context(certificates: Certificates) -> ssl.SSLContext:
    authority, client = certificates
    try:
        if authority is None:
            tls = unverified_tls()
        else:
            tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default refuses many clusters' own CAs.
        if client:
            with tempfile.TemporaryDirectory() as folder:  # OpenSSL takes a key only from a file.
                Path(folder, "client.pem").write_bytes(client)
                tls.load_cert_chain(Path(folder, "client.pem"), password="")
    except OSError as error:
        raise ApiError(f"can't use the cluster's CA or the client's certificate: {error}") from error
    return tls
