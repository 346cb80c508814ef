"""Given the same kubeconfig, kubectl and nrt reach the same server as the same user, or both fail."""

import base64
import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from click.testing import CliRunner

from cluster.commands import nrt
from lab.authority import Authority
from lab.proxy import Proxy
from lab.sandbox import NODE_ADDRESS
from lab.services import SERVICE_ACCOUNT
from nrt_operator.cli.main import main

EXEC_API = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable}
import json, os, sys
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
server = info["spec"].get("cluster", {{}}).get("server", "")
status = {{"token": "-".join([os.environ.get("WHO", ""), *sys.argv[1:], server])}}
if sys.argv[1:2] == ["certificate"]:
    status = {{"clientCertificateData": open(sys.argv[2]).read(), "clientKeyData": open(sys.argv[3]).read()}}
print(json.dumps({{"apiVersion": info["apiVersion"], "kind": "ExecCredential", "status": status}}))
"""


class Witness(ThreadingHTTPServer):
    """A server that notes who asks, which the real one tells only for credentials that it accepts. Also a proxy."""

    def __init__(self, name, visits, authority=None):
        super().__init__((NODE_ADDRESS, 0), Visit)  # Not on loopback, for which no proxy is ever used.
        self.name, self.visits = name, visits
        self.url = f"{'https' if authority else 'http'}://{NODE_ADDRESS}:{self.server_port}"
        if authority:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
            tls.verify_mode = ssl.CERT_OPTIONAL
            tls.load_cert_chain(*authority.issue(name, NODE_ADDRESS))
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that doesn't trust the certificate hangs up."""


class Visit(BaseHTTPRequestHandler):
    def do_GET(self):
        certificate = getattr(self.connection, "getpeercert", dict)() or {}
        headers = ((name.lower(), value) for name, value in self.headers.items())
        identity = sorted(header for header in headers if header[0].startswith(("authorization", "impersonate-")))
        self.server.visits.add((self.server.name, certificate.get("subject"), *identity))
        self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"items": []}')

    def do_CONNECT(self):
        self.server.visits.add((self.server.name,))
        with socket.create_connection((NODE_ADDRESS, int(self.path.rpartition(":")[2]))) as upstream:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(self.connection, upstream), daemon=True).start()
            copy(upstream, self.connection)


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


def cases(folder, authority, a, b, plain, proxy):
    """Each is the server that must be reached or None, then the files by name, the environment and the flags."""
    ca = {"certificate-authority": str(authority.certificate)}
    certificate, key = map(str, authority.issue("alice", NODE_ADDRESS))
    inline = {
        name: base64.b64encode((folder / file).read_bytes()).decode()
        for name, file in {"client-certificate-data": certificate, "client-key-data": key}.items()
    }

    def config(name="a", server=a, current=True, cluster=ca, **user):
        return {
            "current-context": name if current else "",
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {"server": server.url} | cluster}],
            "users": [{"name": name, "user": {k.replace("_", "-"): v for k, v in user.items()} or {"token": name}}],
        }

    def one(reached, content, *flags, **environment):
        return reached, {"a": content}, {"KUBECONFIG": "a"} | environment, flags

    def two(reached, first, second, *flags):
        return reached, {"a": first, "b": second}, {"KUBECONFIG": "a:absent::b"}, flags

    def plugin(command="./plugin", **fields):
        return config(exec={"apiVersion": EXEC_API, "command": command, "interactiveMode": "Never"} | fields)

    in_pod = {"KUBERNETES_SERVICE_HOST": NODE_ADDRESS, "KUBERNETES_SERVICE_PORT": str(b.server_port)}
    text, far = yaml.safe_dump(config()), {"cluster": "a", "user": "b"}
    return {
        "the first current-context": two("a", config(), config("b", b)),
        "an empty current-context last": two("a", config(), config("b", b, current=False)),
        "an empty current-context first": two("b", config(current=False), config("b", b)),
        "one name in both files": two("a", config(), config("a", b, token="other")),
        "--context": two("b", config(), config("b", b), "--context=b"),
        "a user from another file": two("a", config() | {"contexts": [{"name": "a", "context": far}]}, config("b", b)),
        "an empty file": two("b", b"", config("b", b)),
        "null lists": two("b", b"clusters: null\ncontexts: null\nusers: null\n", config("b", b)),
        "a damaged file": two(None, config(), b"{["),
        "UTF-16": one("a", text.encode("utf-16")),
        "a BOM and CRLF": one("a", text.replace("\n", "\r\n").encode("utf-8-sig")),
        "a second document": one("a", f"{text}---\ncurrent-context: b\n".encode()),
        "a repeated key": one("a", f"current-context: b\n{text}".encode()),
        "JSON with tabs": one("a", json.dumps(config(), indent="\t").encode()),
        "a name twice": one(None, config() | {"users": config()["users"] * 2}),
        "no such context": one(None, config(), "--context=b"),
        "no current-context": one(None, config(current=False)),
        "no such user": one(None, config() | {"users": []}),
        "--kubeconfig": ("b", {"a": config(), "b": config("b", b)}, {"KUBECONFIG": "a"}, ["--kubeconfig=b"]),
        "--kubeconfig is missing": one(None, config(), "--kubeconfig=absent", **in_pod),
        "as and its kin": one(
            "a", config(token="t", **{"as": "bob"}, as_uid="7", as_groups=["x", "z"], as_user_extra={"a/b": ["c"]})
        ),
        "--as over the file's": one("a", config(token="t", **{"as": "bob"}, as_groups=["x"]), "--as=eve"),
        "--as-group": one("a", config(), "--as=eve", "--as-group=x", "--as-group=y", "--request-timeout=30"),
        "groups without a user": one(None, config(token="t", as_groups=["x"])),
        "a relative token file": one("a", config(tokenFile="token")),
        "a token and a token file": one("a", config(token="old", tokenFile="token")),
        "a missing token file": one(None, config(tokenFile="absent")),
        "a password": one("a", config(username="bob", password="secret")),
        "a token and a password": one(None, config(token="t", username="bob", password="secret")),
        "a certificate": one("a", config(client_certificate=certificate, client_key=key)),
        "an inline certificate": one("a", config(**inline)),
        "a certificate without a key": one(None, config(client_certificate=certificate)),
        "a plugin": one("a", plugin(args=["x"], env=[{"name": "WHO", "value": "bob"}], provideClusterInfo=True)),
        "a plugin's certificate": one("a", plugin(args=["certificate", certificate, key])),
        "a plugin that fails": one(None, plugin("false")),
        "a plugin that says nothing": one(None, plugin("true")),
        "a missing plugin": one(None, plugin("./absent")),
        "an unknown CA": one(None, config(cluster={})),
        "no verification": one("a", config(cluster={"insecure-skip-tls-verify": True})),
        "a CA and no verification": one(None, config(cluster=ca | {"insecure-skip-tls-verify": True})),
        "another server name": one(None, config(cluster=ca | {"tls-server-name": "other.example"})),
        "no TLS": one("plain", config(server=plain, cluster={})),
        "proxy-url": one("proxy", config(cluster=ca | {"proxy-url": proxy.url}), NO_PROXY="*"),
        "HTTPS_PROXY": one("proxy", config(), HTTPS_PROXY=proxy.url),
        "NO_PROXY": one("a", config(), HTTPS_PROXY=proxy.url, NO_PROXY="192.0.2.0/24"),
        "a pod": ("b", {}, in_pod, []),
        "a pod with ~/.kube/config": ("a", {".kube/config": config()}, in_pod, []),
        "a pod with an empty KUBECONFIG file": one("b", b"", **in_pod),
    }


def test_kubectl_and_nrt_log_in_alike(cluster, monkeypatch):
    authority, visits, problems = Authority(cluster.dir), set(), {}
    servers = [Witness(name, visits, authority) for name in "ab"] + [
        Witness(name, visits) for name in ("plain", "proxy")
    ]
    SERVICE_ACCOUNT.mkdir(parents=True, exist_ok=True)
    (SERVICE_ACCOUNT / "token").write_text("of-the-pod")
    shutil.copy(authority.certificate, SERVICE_ACCOUNT / "ca.crt")

    for number, (name, (reached, files, variables, flags)) in enumerate(
        cases(cluster.dir, authority, *servers).items()
    ):
        home = cluster.dir / str(number)
        (home / ".kube").mkdir(parents=True)
        for file, content in (files | {"token": b"from-a-file\n", "plugin": PLUGIN.encode()}).items():
            (home / file).write_bytes(content if isinstance(content, bytes) else yaml.safe_dump(content).encode())
            (home / file).chmod(0o700)
        monkeypatch.chdir(home)
        unset = dict.fromkeys(("KUBECONFIG", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "no_proxy"), "")
        environment = cluster.environment | unset | {"HOME": str(home), "NO_PROXY": ""} | variables

        command = ["kubectl", "get", "--raw=/api/v1/nodes", *flags]
        kubectl = subprocess.run(command, env=environment, input="", capture_output=True, text=True, check=False)
        theirs = visits.copy()
        visits.clear()
        ours = CliRunner().invoke(main, ["zones", *flags], env=environment, catch_exceptions=False)
        as_expected = reached in {visit[0] for visit in theirs} if reached else not theirs
        if not (as_expected and visits == theirs and bool(ours.exit_code) == bool(kubectl.returncode)):
            problems[name] = {"kubectl": (theirs, kubectl.stderr), "nrt": (visits.copy(), ours.stderr)}
        visits.clear()

    for server in servers:
        server.shutdown()
        server.server_close()
    assert problems == {}


def test_the_api_server_holds_nrt_to_the_rights_of_the_user_that_it_acts_as(cluster):
    assert 'User "bob" cannot list' in nrt(cluster, "zones", "--as=bob", code=2).stderr
    said = " ".join(nrt(cluster, "prune", "--as=bob", "--as-group=system:masters").stderr.split())
    assert said == "Pruning at https://127.0.0.1:6443, context lab. Nothing to prune."


def test_the_agent_picks_up_a_rotated_ca(cluster, agent, node):
    node.start()
    plane, authority = cluster.control_plane, Authority(cluster.dir)
    old_authority = plane.authority.certificate.read_text()
    front = Proxy(plane, authority)
    agent.kill()
    agent.start(env=front.environment, ready=False)
    agent.wait_unready("CERTIFICATE_VERIFY_FAILED")
    (SERVICE_ACCOUNT / "ca.crt").write_text(old_authority + authority.certificate.read_text())
    node.add("late", 5)
    node.is_right_within(30)
    front.close()
