"""`nrt reader` as the chart runs it, asked through the agent's client."""

import asyncio
import socket
import subprocess
import sys
import time
from pathlib import Path
from signal import SIGCONT, SIGSTOP

import pytest

from lab.waiting import wait
from nrt_operator.sources import reader_client
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles
from nrt_operator.sources.reader_client import ReaderClient, ReaderError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the reader runs only on nodes")


class Rig:
    """A kubelet's folder, and a reader of its state file and its drop-ins."""

    def __init__(self, folder):
        self.root, self.socket = folder, folder / "r.sock"
        self.state, self.drop_ins = folder / "state", folder / "config.d"
        self.drop_ins.mkdir()
        self.state.write_text("first")
        self.client = ReaderClient(self.socket)

    def start(self):
        flags = [f"--socket={self.socket}", f"--file={self.state}", f"--drop-ins={self.drop_ins}"]
        self.process = subprocess.Popen([sys.executable, "-m", "nrt_operator", "reader", *flags])
        wait("the reader", lambda: self.client.status(self.drop_ins))

    def read(self, path):
        with self.client.open(path) as stream:
            return stream.read().decode()

    def replace_state(self, text):
        (self.root / "draft").write_text(text)
        (self.root / "draft").rename(self.state)


@pytest.fixture
def rig(tmp_path_factory, monkeypatch):
    def unmounted(*_):
        raise LookupError("not in the agent's container")

    rig = Rig(tmp_path_factory.mktemp("node"))
    rig.direct = {name: getattr(LOCAL_FILES, name) for name in ("status", "drop_ins")}
    for method in ("open", "status", "drop_ins", "watch"):  # So that every answer is the reader's.
        monkeypatch.setattr(NodeFiles, method, unmounted)
    rig.start()
    yield rig
    rig.process.kill()
    rig.process.wait()


def test_every_read_is_as_fresh_as_a_direct_one(rig):
    descriptors = Path(f"/proc/{rig.process.pid}/fd")
    for number in range(200):
        rig.replace_state(str(number))
        assert rig.read(rig.state) == str(number)
    assert len(list(descriptors.iterdir())) < 10
    assert rig.client.status(rig.state) == rig.direct["status"](rig.state)
    rig.state.unlink()
    assert rig.client.status(rig.state) is None
    with pytest.raises(FileNotFoundError, match="state"):
        rig.read(rig.state)


def test_files_that_are_opened_together_each_have_their_own_outcome(rig):
    for name in ("a.conf", "b.conf"):
        (rig.drop_ins / name).write_text(name)
    rig.state.unlink()
    first, missing, last = rig.client.open_each([rig.drop_ins / "b.conf", rig.state, rig.drop_ins / "a.conf"])
    with first, last:
        assert (first.read(), type(missing), last.read()) == (b"b.conf", FileNotFoundError, b"a.conf")


def test_drop_ins_are_found_as_they_are_directly(rig):
    (rig.drop_ins / "more").mkdir()
    for name in ("20.conf", "more/10.conf", "30.conf.bak"):
        (rig.drop_ins / name).write_text(name)
    assert [rig.read(path) for path in rig.client.drop_ins(rig.drop_ins)] == ["20.conf", "more/10.conf"]
    assert rig.client.status(rig.drop_ins) == rig.direct["status"](rig.drop_ins)


@pytest.mark.parametrize("name", ["kubeconfig", "kubelet.conf", "config.d/../kubelet.conf", "config.d/key.pem", "."])
def test_nothing_but_the_listed_files_is_handed_over(rig, name):
    for secret in ("kubeconfig", "kubelet.conf", "config.d/key.pem"):
        (rig.root / secret).write_text("made-up credential")
    for method in (rig.client.open, rig.client.status, rig.client.drop_ins):
        with pytest.raises(LookupError):
            method(rig.root / name)


def test_a_folder_in_a_listed_files_place_is_not_handed_over(rig):
    """Its descriptor would open everything in it, and above it."""
    rig.state.unlink()
    rig.state.mkdir()
    with pytest.raises(IsADirectoryError):
        rig.client.open(rig.state)


def test_events_come_from_the_kernel_even_while_the_reader_is_away(rig):
    from nrt_operator.sources.file_events import FileEvents

    events = FileEvents([rig.state], rig.client)
    events.watch_folders()
    rig.process.terminate()
    assert rig.process.wait() == 0
    with pytest.raises(ReaderError, match="no answer from the container `reader`"):
        rig.read(rig.state)
    rig.replace_state("second")
    assert asyncio.run(asyncio.wait_for(anext(events.changes()), 10)) == rig.state
    rig.start()
    assert rig.read(rig.state) == "second"


def test_a_reader_that_hangs_is_waited_for_only_once(rig, monkeypatch):
    monkeypatch.setattr(reader_client, "TIMEOUT", 0.5)
    rig.process.send_signal(SIGSTOP)
    started = time.monotonic()
    for _ in range(20):
        with pytest.raises(ReaderError, match="timed out"):
            rig.read(rig.state)
    assert time.monotonic() - started < 5
    rig.process.send_signal(SIGCONT)
    assert wait("an answer", lambda: rig.read(rig.state)) == "first"


@pytest.mark.parametrize("message", [b"\xff", b"5", b'["open", 5]', b'["watch", "ROOT"]', b"[" * 100_000], ids=len)
def test_a_malformed_request_harms_no_other(rig, message):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(str(rig.socket))
        connection.send(message.replace(b"ROOT", bytes(rig.root)))
        assert connection.recv(100) == b""
    assert rig.read(rig.state) == "first"


def test_it_stays_within_15_mib(rig):
    status = dict(line.split(":") for line in Path(f"/proc/{rig.process.pid}/status").read_text().splitlines())
    assert int(status["VmHWM"].split()[0]) <= 15 * 1024
