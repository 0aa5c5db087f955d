"""A run of tests/tools/flood.c, from a link's client towards its server."""

import json
import os
import subprocess

from .packets import DESTINATION_MAC
from .wait import wait_for

SPOOFED = {"from": "10.0.0.0", "sources": 1_000_000}


class Flood:
    """Starts at once. Leaving a `with` block stops it, and sets `sent` and `seconds`."""

    def __init__(self, build, link, options):
        options = {"interface": link.device, "mac": DESTINATION_MAC, "from": link.client_ip[4],
                   "to": link.server_ip[4], **options}
        words = [f"--{name}={value}" for name, value in options.items()]
        self.process = subprocess.Popen(link.client.command(build / "tests/tools/flood", *words),
                                        stdout=subprocess.PIPE)
        self.sent = self.seconds = None

    def wait(self):
        output, _ = self.process.communicate()
        assert self.process.returncode == 0
        report = json.loads(output)
        self.sent, self.seconds = report["sent"], report["seconds"]
        return self.sent

    def __enter__(self):
        wait_for(lambda: len(os.listdir(f"/proc/{self.process.pid}/task")) > 1, "a sender to start")
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.wait()
