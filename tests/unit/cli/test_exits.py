"""How the command ends when it is interrupted, or can't write."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

NRT = [sys.executable, "-m", "nrt_operator"]


@pytest.mark.parametrize("words", [["scan", "--sample"], ["--help"]])
def test_a_closed_pipe_exits_quietly_with_141(words):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*NRT, *words], stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*NRT, "scan", "--sample"], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, result.stderr) == (2, "Error: can't write the output: No space left on device\n")


def test_ctrl_c_just_before_a_request_starts_exits_quietly_with_130(tmp_path):
    script = """
from nrt_operator.cli.main import main
from nrt_operator.kube.blocking_client import BlockingClient
def interrupted(client, call):
    raise KeyboardInterrupt
BlockingClient._start = interrupted
main()
"""
    (tmp_path / "config").write_text(
        "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"
        "clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]"
    )
    command = [sys.executable, "-c", script, "zones", f"--kubeconfig={tmp_path}/config"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.stderr, result.returncode) == ("", 130)


def test_ctrl_c_during_a_request_exits_quietly_with_130(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = f"{{name: c, cluster: {{server: 'http://127.0.0.1:{server.getsockname()[1]}'}}}}"
        (tmp_path / "config").write_text(
            f"current-context: c\ncontexts: [{{name: c, context: {{cluster: c}}}}]\nclusters: [{cluster}]"
        )
        command = [*NRT, "zones", f"--kubeconfig={tmp_path}/config"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as nrt, server.accept()[0]:
            nrt.send_signal(signal.SIGINT)
            assert (nrt.communicate(timeout=30)[1], nrt.returncode) == ("", 130)


def test_sigterm_ends_an_agent_that_is_still_starting(tmp_path):
    """With SIGTERM ignored to begin with, as it is for a container's first process."""
    os.mkfifo(config := tmp_path / "config.yaml")
    deafen = lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)  # noqa: E731
    with subprocess.Popen([*NRT, "agent", f"--config={config}"], preexec_fn=deafen) as agent, config.open("w"):
        agent.terminate()
        assert agent.wait(10) == 143
