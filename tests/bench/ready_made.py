"""The least that any updater must do: apply a ready-made object when a new pod shows in the CPU state file."""

import http.client
import json
import os
import ssl
import sys

from asyncinotify import Inotify, Mask

from lab.api import HOST, PORT
from lab.kubelet import KUBELET_DIR
from lab.topology import TOPOLOGY

STATE = KUBELET_DIR / "cpu_manager_state"


def main(authority, token):
    connection = http.client.HTTPSConnection(HOST, PORT, context=ssl.create_default_context(cafile=authority))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/apply-patch+yaml"}
    connection.request("GET", TOPOLOGY, headers=headers)
    body = json.load(connection.getresponse())
    body["metadata"] = {key: body["metadata"][key] for key in ("name", "labels", "annotations", "ownerReferences")}
    body["metadata"]["annotations"]["pod"] = "POD"
    text, known = json.dumps(body), set(json.loads(STATE.read_text())["entries"])
    with Inotify() as events:
        events.add_watch(KUBELET_DIR, Mask.MOVED_TO)
        print(os.getpid(), "is watching", flush=True)
        for _ in events:
            for uid in json.loads(STATE.read_text())["entries"].keys() - known:
                known.add(uid)
                path = f"{TOPOLOGY}?fieldManager=nrt-agent&force=true"
                connection.request("PATCH", path, text.replace('"POD"', f'"{uid}"'), headers)
                connection.getresponse().read()


if __name__ == "__main__":
    main(*sys.argv[1:])
