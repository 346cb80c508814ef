"""Finds the API server and the credentials for it, as kubectl does: a kubeconfig, or else the pod's service account."""

import os
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from nrt_operator.core.values.errors import ApiError, ParseError
from nrt_operator.core.values.shape import mapping, sequence, text
from nrt_operator.kube.credentials import UserCredentials, pem
from nrt_operator.kube.kubeconfig import Context, Entry, find_files, read_context
from nrt_operator.kube.proxies import choose_proxy
from nrt_operator.kube.tls import Certificates, RotatingTls

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

Headers = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Login:
    """An API server, and how to reach it as one user."""

    server: str
    # These two are called for each request, because certificates and tokens rotate.
    tls: Callable[[], ssl.SSLContext]
    authorization: Callable[[], str | None]
    tls_server_name: str | None = None
    proxy: str | None = None
    namespace: str = "default"  # For a command that is given none
    context: str | None = None  # None for a pod's service account
    impersonation: Headers = ()
    request_timeout: float | None = None
    on_unauthorized: Callable[[], None] | None = None


def log_in(
    kubeconfig: str | None = None,
    context: str | None = None,
    *,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
    request_timeout: float | None = None,
) -> Login:
    """Finds the server and the credentials, like `ClientConfig` in client-go's tools/clientcmd."""
    files = find_files(kubeconfig)
    source = os.pathsep.join(map(str, files))
    try:
        chosen = read_context(files, context)
        if chosen:
            login = _from_context(chosen)
        elif os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig and not files[0].exists()):
            login = _from_service_account()
        elif any(file.exists() for file in files):
            raise ParseError("it sets no current-context")
        else:
            raise ApiError(
                f"no cluster to log in to: {source} doesn't exist", flag_advice="pass --kubeconfig or set KUBECONFIG"
            )
        impersonation = _impersonation(chosen.user if chosen else Entry({}, Path()), as_user, as_groups)
    except (ParseError, OSError, ValueError) as error:
        raise ApiError(f"can't log in with {source}: {error}; check it with `kubectl config view`") from error
    return replace(login, impersonation=impersonation, request_timeout=request_timeout or None)


def https_url(host: str, port: object) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def bearer_token(path: Path) -> str:
    try:
        return f"Bearer {path.read_text().strip()}"
    except OSError as error:
        raise ApiError(f"can't read the token {path}: {error.strerror}; mount the service account's token") from error


def _from_service_account() -> Login:
    def certificates() -> Certificates:
        try:
            return Certificates((SERVICE_ACCOUNT / "ca.crt").read_bytes())
        except OSError as error:
            raise ApiError(
                f"can't read {SERVICE_ACCOUNT}/ca.crt: {error.strerror}; "
                "set automountServiceAccountToken on the pod, or use a kubeconfig"
            ) from error

    server = https_url(os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
    file = SERVICE_ACCOUNT / "namespace"
    namespace = os.environ.get("POD_NAMESPACE") or (file.exists() and file.read_text().strip()) or "default"
    return Login(
        server,
        RotatingTls(certificates),
        lambda: bearer_token(SERVICE_ACCOUNT / "token"),
        proxy=choose_proxy(server),
        namespace=namespace,
    )


def _from_context(context: Context) -> Login:
    cluster, insecure = context.cluster, context.cluster.fields.get("insecure-skip-tls-verify") is True
    has_authority = bool(pem(cluster, "certificate-authority"))
    if insecure and has_authority:
        raise ParseError("its cluster has both a certificate-authority and insecure-skip-tls-verify; keep one")
    server = cluster.text("server").rstrip("/")
    if "://" not in server:
        server = f"http://{server}"
    # Credentials are never sent in the clear.
    user = UserCredentials(context if server.startswith("https") else context._replace(user=Entry({}, Path())))

    def certificates() -> Certificates:
        try:
            return Certificates(None if insecure else pem(cluster, "certificate-authority"), user.current().certificate)
        except ParseError as error:
            raise ApiError(f"can't log in to the context {context.name}: {error}") from error

    return Login(
        server,
        RotatingTls(certificates),
        lambda: user.current().authorization,
        tls_server_name=cluster.text("tls-server-name") or None,
        proxy=choose_proxy(server, cluster.text("proxy-url")),
        namespace=context.namespace or "default",
        context=context.name,
        on_unauthorized=user.forget,
    )


def _impersonation(user: Entry, as_user: str | None, as_groups: Sequence[str]) -> Headers:
    """The headers for acting as another user. Each argument replaces the kubeconfig's field of the same name."""
    headers = [("Impersonate-Group", group) for group in as_groups or sequence(user.fields.get("as-groups"))]
    if uid := user.text("as-uid"):
        headers.append(("Impersonate-Uid", uid))
    for key, values in mapping(user.fields.get("as-user-extra")).items():
        headers += [(f"Impersonate-Extra-{quote(str(key), safe='')}", value) for value in sequence(values)]
    if name := as_user or user.text("as"):
        headers.append(("Impersonate-User", name))
    elif headers:
        raise ApiError("groups, a UID or extras can be impersonated only together with a user", flag_advice="pass --as")
    return [(header, text(value)) for header, value in headers]
