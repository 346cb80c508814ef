"""Finds the API server and the credentials for it: the pod's service account, or a kubeconfig."""

import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nrt_operator.core.values.errors import ApiError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Login:
    server: str
    tls: ssl.SSLContext
    authorization: Callable[[], str | None]  # Called for each request, because tokens rotate.
    tls_server_name: str | None = None
    proxy: str | None = None
    namespace: str = "default"  # That of the kubeconfig's context


def log_in(kubeconfig: str | None = None, context: str | None = None) -> Login:
    """A kubeconfig that was asked for comes first, then the service account, then ~/.kube/config."""
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if host and not (kubeconfig or context or os.environ.get("KUBECONFIG")):
        return _from_service_account(https_url(host, os.environ.get("KUBERNETES_SERVICE_PORT", "443")))
    return _from_kubeconfig(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config", context)


def https_url(host: str, port: object) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def bearer_token(path: Path) -> str:
    try:
        return f"Bearer {path.read_text().strip()}"
    except OSError as error:
        raise ApiError(f"can't read the token {path}: {error.strerror}; mount the service account's token") from error


def unverified_tls() -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _verified_tls(ca_file: str | Path | None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca_file)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default refuses many clusters' own CAs.
    return tls


def _from_service_account(server: str) -> Login:
    try:
        tls = _verified_tls(SERVICE_ACCOUNT / "ca.crt")
    except OSError as error:
        raise ApiError(
            f"can't read {SERVICE_ACCOUNT}/ca.crt: {error.strerror}; "
            "set automountServiceAccountToken on the pod, or pass --kubeconfig"
        ) from error
    return Login(server, tls, lambda: bearer_token(SERVICE_ACCOUNT / "token"))


def _from_kubeconfig(path: str, context: str | None) -> Login:
    if not any(Path(each).expanduser().exists() for each in path.split(os.pathsep)):
        raise ApiError(f"no cluster to log in to: {path} doesn't exist; pass --kubeconfig or set KUBECONFIG")
    # Imported late: it costs 17 MiB, and an agent in a pod never gets here.
    from kubernetes import client
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    settings = client.Configuration()
    try:
        loader = KubeConfigLoader(KubeConfigMerger(path).config, context, config_base_path=None)
        loader.load_and_set(settings)
        namespace = loader.current_context["context"].get("namespace") or "default"
        tls = _verified_tls(settings.ssl_ca_cert) if settings.verify_ssl else unverified_tls()
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    except Exception as error:  # The loader lets any error through, from YAML to a failed login plugin.
        reason = " ".join(str(error).split())
        raise ApiError(f"can't log in with {path}: {reason}; check it with `kubectl config view`") from error

    def authorization() -> str | None:
        return next((each["value"] for each in settings.auth_settings().values() if each["value"]), None)

    return Login(settings.host.rstrip("/"), tls, authorization, settings.tls_server_name, settings.proxy, namespace)
