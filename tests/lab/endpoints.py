"""A program that serves /healthz, /readyz and /metrics."""

import http.client

from prometheus_client.parser import text_string_to_metric_families

from .program import Program
from .waiting import wait


class Service(Program):
    def __init__(self, name: str, port: int) -> None:
        super().__init__(name)
        self.port = port

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have that name and those labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_ready(self, seconds: float = 60) -> None:
        __tracebackhide__ = True
        wait(f"{self.name} ready", lambda: self.require_running() and self.get("/readyz")[0] == 200, seconds)

    def wait_unready(self, reason: str = "", seconds: float = 60) -> str:
        """The body of /readyz, once it fails with `reason` in it."""
        __tracebackhide__ = True

        def complaint() -> str:
            self.require_running()
            status, text = self.get("/readyz")
            if status == 200 or reason not in text:
                raise LookupError(text)
            return text

        return wait(f"{self.name} unready with {reason!r}", complaint, seconds)
