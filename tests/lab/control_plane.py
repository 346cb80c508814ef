"""etcd and kube-apiserver, and on request kube-controller-manager and kube-scheduler."""

import json
import secrets
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import yaml

from . import sandbox, tools
from .api import HOST, TOPOLOGIES, Api
from .authority import Authority
from .program import Program
from .waiting import wait

CRD_FILE = tools.REPOSITORY / "crds/noderesourcetopologies.yaml"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CRD = f"{CRDS}/noderesourcetopologies.topology.node.k8s.io"
BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
# `nrt agent` and `nrt controller` log in as these. Each has every right, through a ClusterRoleBinding of its name.
USERS = ("agent", "controller")

_ETCD = "http://127.0.0.1:2379"
_CONTROLLERS = (
    "daemonset,deployment,replicaset,job,endpoint,endpointslice,garbagecollector,serviceaccount,root-ca-cert-publisher,"
    "disruption"
)


@dataclass(frozen=True)
class Request:
    """A request that reached the API server."""

    time: float
    user: str
    verb: str
    uri: str

    @property
    def is_write(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class ControlPlane:
    def __init__(self, version: str, *, service_accounts: bool) -> None:
        self.version = version
        self._service_accounts = service_accounts
        self.dir = sandbox.SCRATCH / "control-plane"
        shutil.rmtree(self.dir, ignore_errors=True)
        self.dir.mkdir()
        self.authority = Authority(self.dir)
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", *USERS)}
        self.api = Api(self.authority.certificate, self.tokens["admin"])
        self.kubeconfig = self.api.write_kubeconfig(self.dir / "admin.kubeconfig")
        self.etcd, self.apiserver = Program("etcd"), Program("apiserver")
        self.controller_manager, self.scheduler = Program("controller-manager"), Program("scheduler")
        self._bin = tools.folder(version)
        self._audit_log = self.dir / "audit.log"
        self._audit_start = 0
        self._has_extra_flags = False

    def start(self) -> None:
        urls = [f"--listen-client-urls={_ETCD}", f"--advertise-client-urls={_ETCD}"]
        self.etcd.spawn([self._bin / "etcd", f"--data-dir={self.dir}/etcd", *urls])
        self.authority.issue("apiserver", HOST)
        self.replace_signing_key()
        self.start_apiserver()

    def start_apiserver(self, *flags: str) -> None:
        # Without the controllers no namespace has a default service account.
        admission = (
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
            if self._service_accounts
            else "--disable-admission-plugins=ServiceAccount"
        )
        self.apiserver.spawn(
            [
                self._bin / "kube-apiserver",
                f"--etcd-servers={_ETCD}",
                f"--bind-address={HOST}",
                f"--advertise-address={sandbox.NODE_ADDRESS}",
                "--endpoint-reconciler-type=none",
                "--enable-aggregator-routing",  # No kube-proxy runs, so it calls a webhook's pods directly.
                f"--tls-cert-file={self.dir}/apiserver.crt",
                f"--tls-private-key-file={self.dir}/apiserver.key",
                f"--token-auth-file={self._write_tokens()}",
                "--authorization-mode=Node,RBAC",
                admission,
                f"--service-account-key-file={self.dir}/signing.key",
                f"--service-account-signing-key-file={self.dir}/signing.key",
                "--service-account-issuer=https://lab.invalid",
                "--service-cluster-ip-range=192.0.2.128/26",
                "--kubelet-preferred-address-types=InternalIP",
                f"--audit-policy-file={self._write_audit_policy()}",
                f"--audit-log-path={self._audit_log}",
                *flags,
            ]
        )
        self._has_extra_flags = bool(flags)
        wait("API server", lambda: self.apiserver.require_running() and self.api.get("/readyz") == "ok", 180)
        wait("default namespace", lambda: self.api.get("/api/v1/namespaces/default"))

    def back_up_etcd(self) -> None:
        shutil.rmtree(self.dir / "backup", ignore_errors=True)
        self.etcd.pause()
        shutil.copytree(self.dir / "etcd", self.dir / "backup")
        self.etcd.resume()

    def restore_etcd(self) -> None:
        """Every object is as it was at the backup, and resourceVersions go backwards."""
        command = self.etcd.process.args
        self.apiserver.kill()
        self.etcd.kill()
        shutil.rmtree(self.dir / "etcd")
        (self.dir / "backup").rename(self.dir / "etcd")
        self.etcd.spawn(command)
        self.start_apiserver()

    def start_controllers(self) -> None:
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self.controller_manager.spawn(
            [
                self._bin / "kube-controller-manager",
                f"--controllers={_CONTROLLERS}",
                f"--root-ca-file={self.authority.certificate}",
                f"--flex-volume-plugin-dir={self.dir}/volume-plugins",
                *common,
            ]
        )
        self.scheduler.spawn([self._bin / "kube-scheduler", *common])
        wait("default service account", lambda: self.api.get("/api/v1/namespaces/default/serviceaccounts/default"), 120)

    def replace_signing_key(self) -> None:
        """From the API server's next start, it accepts no earlier service account token."""
        self.authority.issue("signing", HOST)

    @property
    def reusable(self) -> bool:
        """What a test did with the controllers, or with flags of its own, cannot be listed and undone."""
        return self.etcd.running and self.apiserver.running and not (self._service_accounts or self._has_extra_flags)

    def install_crd(self) -> None:
        wait(
            "old CRD gone", lambda: not self.api.exists(CRD) or "deletionTimestamp" not in self.api.get(CRD)["metadata"]
        )
        if not self.api.exists(CRD):
            self.api.create(CRDS, yaml.safe_load(CRD_FILE.read_text()))
        wait("CRD served", lambda: self.api.get(TOPOLOGIES))

    def grant(self, user: str) -> None:
        if not self.api.exists(f"{BINDINGS}/{user}"):
            role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
            subjects = [{"kind": "User", "name": user}]
            self.api.create(BINDINGS, {"metadata": {"name": user}, "roleRef": role, "subjects": subjects})

    def revoke(self, user: str) -> None:
        """The user's new requests get 403."""
        self.api.delete(f"{BINDINGS}/{user}")

    def requests(self, user: str) -> list[Request]:
        """What one of USERS, or a service account, has asked for since the last `clear`."""
        with self._audit_log.open("rb") as log:
            log.seek(self._audit_start)
            *lines, _ = log.read().split(b"\n")  # In one read, or the rest of a half-written line would pass for one.
        events = map(json.loads, lines)
        return [
            Request(datetime.fromisoformat(e["requestReceivedTimestamp"]).timestamp(), user, e["verb"], e["requestURI"])
            for e in events
            if e["user"].get("username") == user
        ]

    def clear(self) -> None:
        """Remove the objects that tests make. The kubelet and the agent must have stopped."""
        self.etcd.resume()
        self.apiserver.resume()
        for pod in self.api.items("/api/v1/pods"):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
            self.api.delete(f"{path}?gracePeriodSeconds=0")
            if pod["metadata"].get("finalizers"):
                self.api.patch(path, {"metadata": {"finalizers": None}})
        for collection in (
            "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
            "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
            TOPOLOGIES,
            "/api/v1/nodes",
            "/api/v1/namespaces/default/events",
        ):
            if self.api.exists(collection):
                self.api.delete(collection)
        self._audit_start = self._audit_log.stat().st_size

    def _write_tokens(self) -> Path:
        rows = [f"{self.tokens['admin']},admin,admin,system:masters"]
        rows += [f"{self.tokens[user]},{user},{user}" for user in USERS]
        (self.dir / "tokens.csv").write_text("\n".join(rows))
        return self.dir / "tokens.csv"

    def _write_audit_policy(self) -> Path:
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete"],
            "rules": [
                {"level": "Metadata", "users": USERS},
                {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
            ],
        }
        (self.dir / "audit.json").write_text(json.dumps(policy))
        return self.dir / "audit.json"
