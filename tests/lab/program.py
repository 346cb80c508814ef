"""A program that runs in the background and writes to a log."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import sandbox

LOGS = sandbox.SCRATCH / "logs"

_NOT_INHERITED = ("GRPC_", "KUBE", "HELM_", "PYTEST_")
_started: dict["Program", None] = {}


def environment() -> dict[str, str]:
    """This process's environment, less whatever would point a program away from the lab or change what it says."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
    }


def kill_all(*, but: Sequence["Program"] = ()) -> None:
    for program in reversed(list(_started)):
        if program not in but:
            program.kill()


class Program:
    def __init__(self, name: str) -> None:
        self.name = name
        self.process: subprocess.Popen | None = None

    def spawn(self, command: Sequence[object], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
        sandbox.require()
        assert not self.running, f"{self.name} is already running"
        LOGS.mkdir(exist_ok=True)
        with (LOGS / f"{self.name}.log").open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                env=environment() | dict(env or {}),
                start_new_session=True,  # Out of reach of Ctrl-C in the demo's shell.
            )
        _started[self] = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def log(self) -> str:
        """All that it has written during this test, across restarts."""
        return (LOGS / f"{self.name}.log").read_text(errors="replace")

    def require_running(self) -> bool:
        assert self.running, f"{self.name} has exited: {self.log[-2000:]}"
        return True

    def stop(self, seconds: float = 30) -> int:
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.process.wait(seconds)

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        _started.pop(self, None)

    def pause(self) -> None:
        """Make it hang: its sockets stay open and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)
