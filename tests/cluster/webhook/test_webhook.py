"""The webhook and its certificates, against a configuration in a real API server. tests/cluster/chart installs it."""

import asyncio
import base64
import http.client
import json
import socket
import ssl
import threading
from contextlib import aclosing, closing
from datetime import UTC, datetime
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from lab.adoption import Webhook
from lab.api import HOST
from lab.waiting import wait
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.login import log_in
from nrt_operator.service.health import Health
from nrt_operator.webhook.certificates import CONFIGURATIONS, LIFETIME, MAX_TRUSTED, CertificateKeeper

NAME = "zzzz-nrt-operator-adopt"
SERVICE = "adopt.topology.svc"
POD = {"metadata": {"labels": {"app": "a"}}, "spec": {"schedulerName": "default-scheduler"}}


@pytest.fixture
def configuration(cluster):
    """The path of one that has no rules, and a placeholder for its bundle."""
    address = {"service": {"name": "adopt", "namespace": "topology"}, "caBundle": "Cg=="}
    webhook = {"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    cluster.api.create(CONFIGURATIONS, {"metadata": {"name": NAME}, "webhooks": [webhook | {"clientConfig": address}]})
    yield f"{CONFIGURATIONS}/{NAME}"
    cluster.api.delete(f"{CONFIGURATIONS}/{NAME}")


def bundle(cluster, configuration):
    return base64.b64decode(cluster.api.get(configuration)["webhooks"][0]["clientConfig"]["caBundle"]).decode()


def client_tls(trusted):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=trusted)
    return tls


def shown_by(keeper, trusted):
    """The certificate that the keeper's server shows. Raises unless a client with that bundle accepts it."""
    near, far = socket.socketpair()
    server = threading.Thread(target=lambda: keeper.tls.wrap_socket(far, server_side=True).close())
    server.start()
    with client_tls(trusted).wrap_socket(near, server_hostname=SERVICE) as connection:
        certificate = connection.getpeercert(binary_form=True)
        server.join()
    return certificate


def test_every_replica_is_trusted_at_each_step_of_a_renewal_and_the_bundle_stays_small(cluster, configuration):
    async def check():
        now = datetime.now(UTC) - 0.6 * LIFETIME
        async with aclosing(ApiServer(log_in(str(cluster.control_plane.kubeconfig)))) as api:

            def replica():
                return CertificateKeeper(api, NAME, Health(), lambda: now)

            async def reconcile(*keepers):
                for keeper in keepers:
                    await keeper.reconcile()
                return [shown_by(keeper, bundle(cluster, configuration)) for keeper in keepers]

            replicas = replica(), replica()
            first = await reconcile(*replicas)
            version = cluster.api.get(configuration)["metadata"]["resourceVersion"]
            assert await reconcile(*replicas) == first
            assert cluster.api.get(configuration)["metadata"]["resourceVersion"] == version

            now = datetime.now(UTC)
            assert await reconcile(*replicas) == first, "API servers need a moment to trust the new ones"
            renewed = await reconcile(*replicas)
            assert not set(renewed) & set(first)

            for _ in range(MAX_TRUSTED + 1):  # A third keeps restarting, and crowds them out.
                await reconcile(replica())
            assert await reconcile(*replicas) == renewed
            assert bundle(cluster, configuration).count("BEGIN") == MAX_TRUSTED

            now += 2 * LIFETIME
            await replica().reconcile()
            assert bundle(cluster, configuration).count("BEGIN") == 1

    asyncio.run(check())


def test_it_adopts_only_while_the_scheduler_works_and_serves_nothing_else(cluster, configuration):
    ready = cluster.dir / "readyz"
    ready.touch()

    def files(*args):
        return SimpleHTTPRequestHandler(*args, directory=cluster.dir)

    def post(path, body):
        with closing(http.client.HTTPConnection(HOST)) as connection:
            plain = socket.create_connection((HOST, 8443))
            connection.sock = client_tls(bundle(cluster, configuration)).wrap_socket(plain, server_hostname=SERVICE)
            connection.request("POST", path, json.dumps(body))
            reply = connection.getresponse()
            return reply.status, reply.read(), reply.will_close

    def review(pod):
        _, text, closes = post("/adopt", {"request": {"uid": "1", "object": pod}})
        response = json.loads(text)["response"]
        assert (response["uid"], response["allowed"]) == ("1", True)
        return [step["value"] for step in json.loads(base64.b64decode(response.get("patch", "W10=")))], closes

    with HTTPServer((HOST, 0), files) as scheduler:
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        config = {"schedulerName": "numa", "schedulerProbes": [f"http://{HOST}:{scheduler.server_port}/readyz"]}
        (cluster.dir / "webhook.yaml").write_text(json.dumps(config))
        webhook = Webhook(cluster)
        webhook.start(f"--config={cluster.dir}/webhook.yaml")

        adoption = ["numa", {"app": "a", "nrt-operator/adopted": "true"}]
        wait("adoption", lambda: review(POD) == (adoption, False))
        assert review(POD | {"spec": {"schedulerName": "volcano"}}) == ([], False)
        assert post("/bind", {})[0] == 404
        for body in ([], {"request": {}}, {"request": {"uid": "1", "object": {"metadata": 5, "spec": {}}}}):
            assert post("/adopt", body)[0] == 400
        assert webhook.metric("nrt_webhook_adopted_pods_total") == 1

        ready.unlink()
        wait("no adoption", lambda: review(POD) == ([], True))
        assert "leaving new pods to the default scheduler" in webhook.log
        ready.touch()
        wait("adoption again", lambda: review(POD) == (adoption, False))
        assert webhook.stop() == 0
        scheduler.shutdown()
