"""What the agent has found out about one run of the kubelet. A restart voids all of it."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from nrt_operator.agent.refusals import Refusal, RefusalCheck
from nrt_operator.agent.running_config import ConfigReading, read_from_files, unconfirmed
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.accounting.purging import shows_a_purge
from nrt_operator.core.accounting.snapshot import KubeletConfig, Ledgers, Node, Snapshot
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values.errors import ApiError, KubeletConfigError
from nrt_operator.kube.backoff import Backoff
from nrt_operator.kube.login import Login, bearer_token
from nrt_operator.kube.tls import unverified_tls
from nrt_operator.sources.kubelet_server import KubeletServer, Trust, own_certificate

STARTUP_SECONDS = 3.0  # How long a kubelet's silence counts as not having started
SOURCES_SECONDS = 10.0  # How long one that says that its pod sources aren't ready counts as starting
READMISSION_SECONDS = 30.0  # After this, a pod that it doesn't list is not one that it has yet to admit again.
SOURCES_POLL_SECONDS = 5.0
_SLOW_SECONDS = 1.0  # A server that takes longer holds up the scan, and so is tried more rarely.


class KubeletRun:
    """The kubelet's config, whether it has finished starting, and whether it purges ended pods."""

    def __init__(self, started: float, settings: AgentSettings, login: Login, clock: Callable[[], float]) -> None:
        self.started = started  # On the wall clock
        self.config = ConfigReading()
        self.contradicted: KubeletConfigError | None = None  # Set by a refusal that the config can't explain
        self.is_up = False
        self.purges: bool | None = None  # None without proof either way
        self.why_no_proof = ""
        self._settings, self._login, self._clock = settings, login, clock
        self._ledgers, self._refusals = Ledgers(), RefusalCheck()
        self._retries, self._ask_at = Backoff(first=0.5, longest=600, factor=1.5), 0.0

    @property
    def just_started(self) -> bool:
        return 0 <= time.time() - self.started < STARTUP_SECONDS

    @property
    def seconds_to_next_question(self) -> float | None:
        """Until the kubelet's server is asked again. None if it has nothing more to tell."""
        return None if self.config.certain and self.purges else max(0, self._ask_at - self._clock())

    async def ask(self, node: Node) -> None:
        """Tries for what is still unconfirmed: at every call while the kubelet starts, and then ever more rarely."""
        if self.seconds_to_next_question is None or (self.is_up and self.seconds_to_next_question):
            return
        began = self._clock()
        if not self.purges and node.kubelet_url:
            await self._ask_for_proof(f"{node.kubelet_url}/metrics")
        if not self.config.certain:
            await self._find_config(self._settings.kubelet_config_uri or f"{node.kubelet_url or ''}/configz")
        spent = self._clock() - began
        pause = self._retries.next_delay() if self.is_up else 0
        if self.purges is False:
            pause = min(pause, SOURCES_POLL_SECONDS)
        self._ask_at = self._clock() + max(pause, 10 * spent if spent > _SLOW_SECONDS else 0.25)

    def observe(self, ledgers: Ledgers) -> None:
        """Takes each reading of the state files, where a purge shows too."""
        if not self.purges and shows_a_purge(self._ledgers, ledgers):
            self.purges = True
        self._ledgers = Ledgers() if self.purges else ledgers

    def remember(self, document: Document) -> None:
        """Takes each scan's object, to hold later refusals against."""
        if not self.config.certain:
            self._refusals.remember(document)

    def check_refusals(self, refusals: deque[Refusal], config: KubeletConfig | None, node: Node) -> bool:
        """Empties `refusals`, and returns whether one of them has just contradicted the config."""
        own = [refusal for refusal in refusals if refusal.time >= self.started]
        refusals.clear()
        for refusal in own:
            if config and not self.config.certain and self._refusals.is_unexplained(refusal, config, node):
                doubt = f"it refused a pod with {refusal.reason}, which the settings that were found can't explain"
                self.contradicted = unconfirmed(self.config, doubt)
                return True
        return False

    def check_if_up(self, snapshot: Snapshot) -> None:
        """Sets `is_up` once the kubelet has admitted its old pods again, so that the figures hold for a new one."""
        if self.is_up or self.purges:  # Its sources are ready only after that.
            self.is_up = True
            return
        listed = {pod.key for pod in snapshot.listed}
        back = [pod.key in listed for pod in snapshot.pods if pod.admitted and not (pod.finished or pod.static)]
        age = time.time() - self.started
        too_young = snapshot.kubelet_just_started or (self.purges is False and 0 <= age < SOURCES_SECONDS)
        self.is_up = not too_young and (all(back) or (age > READMISSION_SECONDS and any(back)))

    async def _ask_for_proof(self, url: str) -> None:
        try:
            self.purges = await self._server().are_sources_ready(url)
        except (KubeletConfigError, ApiError) as error:
            self.why_no_proof = str(error)

    async def _find_config(self, url: str) -> None:
        failures = []
        if url.startswith("https://"):
            try:
                self.config, self.contradicted = ConfigReading(await self._server().read_config(url)), None
            except (KubeletConfigError, ApiError) as error:
                failures.append(str(error))
        if self.config.config is None:  # The first good reading of the files is the closest to the kubelet's own.
            found = read_from_files(self._settings, self.started)
            self.config = replace(found, failures=(*failures, *found.failures))
        elif failures:
            self.config = replace(self.config, failures=tuple(failures))

    def _server(self) -> KubeletServer:
        settings, trusts = self._settings, list[Trust]()
        if root := settings.kubelet_state_dir:
            trusts += filter(None, [own_certificate(root / "pki/kubelet.crt", settings.node_files)])
        trusts.append(unverified_tls() if settings.kubelet_insecure_tls else self._login.tls())
        token_file = settings.api_auth_token_file
        return KubeletServer(trusts, bearer_token(token_file) if token_file else self._login.authorization())
