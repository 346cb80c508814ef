"""The credentials of a kubeconfig's user: a token, a password, a client certificate, or a plugin that gives one."""

import base64
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from nrt_operator.core.values.errors import ApiError, ParseError, quote
from nrt_operator.core.values.shape import decode_json, mapping, sequence
from nrt_operator.kube.kubeconfig import Context, Entry

_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


class Credential(NamedTuple):
    """What one request proves its user with."""

    authorization: str | None = None  # The header's value
    certificate: bytes = b""  # In PEM, followed by its key
    expires: datetime | None = None


class UserCredentials:
    """Gives a kubeconfig user's current credential. Files are read again each time, since they rotate."""

    def __init__(self, context: Context) -> None:
        self._context, self._user = context, context.user
        self._from_plugin: Credential | None = None

    def current(self) -> Credential:
        try:
            stated = Credential(self._authorization(), self._certificate())
            if stated.authorization or stated.certificate or not self._user.fields.get("exec"):
                return stated
            cached = self._from_plugin
            if cached is None or (cached.expires and cached.expires <= datetime.now(UTC)):
                cached = self._from_plugin = _run_plugin(self._context)
            return cached
        except ParseError as error:
            raise ApiError(f"can't log in to the context {self._context.name}: {error}") from error

    def forget(self) -> None:
        """Makes the plugin run again, after the server has refused its credential."""
        self._from_plugin = None

    def _authorization(self) -> str | None:
        user = self._user
        token, file = user.text("token"), user.path("tokenFile")
        if token and (user.text("username") or user.text("password")):
            raise ParseError("its user has both a token and a password; keep one")
        if file and (file.exists() or not token):
            token = _read(file).decode(errors="replace").strip()
        if not token.isprintable():
            raise ParseError("its token has a line break or a control character")
        if token:
            return f"Bearer {token}"
        if user.text("username"):
            return "Basic " + base64.b64encode(f"{user.text('username')}:{user.text('password')}".encode()).decode()
        return _ask_auth_provider(self._context) if user.fields.get("auth-provider") else None

    def _certificate(self) -> bytes:
        certificate = pem(self._user, "client-certificate")
        if certificate and not (key := pem(self._user, "client-key")):
            raise ParseError("its user has a client-certificate and no client-key")
        return certificate and b"\n".join([certificate, key])


def pem(entry: Entry, key: str) -> bytes:
    """Reads a field that is given either as a file or, under `<key>-data`, in base64."""
    file, data = entry.path(key), entry.text(f"{key}-data")
    if file and data:
        raise ParseError(f"it has both {key} and {key}-data; keep one")
    try:
        return _read(file) if file else base64.b64decode(data)
    except ValueError as error:
        raise ParseError(f"{key}-data is not base64") from error


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ParseError(f"can't read {file}: {error.strerror}") from error


def _run_plugin(context: Context) -> Credential:
    """Runs the exec plugin, like `refreshCredsLocked` in client-go's plugin/pkg/client/auth/exec/exec.go."""
    plugin = Entry(mapping(context.user.fields["exec"]), context.user.folder)
    name, version = plugin.text("command"), plugin.text("apiVersion")
    if not (name and version):
        raise ParseError("its exec plugin needs a command and an apiVersion")
    interactive = plugin.text("interactiveMode") != "Never" and bool(sys.stdin and sys.stdin.isatty())
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.fields.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context.cluster)
    variables = (Entry(mapping(variable), plugin.folder) for variable in sequence(plugin.fields.get("env")))
    environment = os.environ | {variable.text("name"): variable.text("value") for variable in variables}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})
    command = [str(plugin.folder / name) if os.sep in name else name, *map(str, sequence(plugin.fields.get("args")))]
    try:
        output = subprocess.check_output(command, stdin=None if interactive else subprocess.DEVNULL, env=environment)
        return _parse_credential(mapping(decode_json(output)), version)
    except OSError as error:
        hint = " ".join(plugin.text("installHint").split())
        raise ParseError(f"can't run its exec plugin {name}: {error.strerror}{hint and '; '}{hint}") from error
    except subprocess.CalledProcessError as error:
        raise ParseError(f"its exec plugin {name} failed with exit code {error.returncode}") from error
    except (ParseError, ValueError) as error:
        raise ParseError(f"its exec plugin {name} gave no credential: {error}") from error


def _cluster_info(cluster: Entry) -> dict[str, object]:
    info = {key: cluster.fields[key] for key in _CLUSTER_FIELDS if key in cluster.fields}
    if authority := pem(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in map(mapping, sequence(cluster.fields.get("extensions"))):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info


def _parse_credential(answer: dict[str, object], version: str) -> Credential:
    if answer.get("apiVersion") != version:
        raise ParseError(f"it answered with the apiVersion {quote(answer.get('apiVersion'))}, not {version}")
    status = Entry(mapping(answer.get("status")), Path())
    token, certificate, key, expires = map(
        status.text, ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    )
    if not (token or (certificate and key)):
        raise ParseError("its status has neither a token nor a certificate with its key")
    return Credential(
        f"Bearer {token}" if token else None,
        f"{certificate}\n{key}".encode() if certificate else b"",
        datetime.fromisoformat(expires).astimezone(UTC) if expires else None,
    )


def _ask_auth_provider(context: Context) -> str:
    """Gets a token from the older kind of plugin, of which kubectl still has `oidc`."""
    # Imported late: it costs 17 MiB, and nothing else needs it.
    from kubernetes import client
    from kubernetes.config.kube_config import KubeConfigLoader

    provider = {"auth-provider": context.user.fields["auth-provider"]}
    config = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": context.cluster.text("server")}}],
        "users": [{"name": "it", "user": provider}],
    }
    settings = client.Configuration()
    try:
        KubeConfigLoader(config, "it").load_and_set(settings)
    except Exception as error:  # The loader lets any error through.
        raise ParseError(f"its auth-provider failed: {' '.join(str(error).split())}") from error
    for method in settings.auth_settings().values():
        if method["value"]:
            return str(method["value"])
    raise ParseError("its auth-provider gave no token")
