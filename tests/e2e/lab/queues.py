"""What a test host has in the way of qdiscs, filters and devices."""

import json
import subprocess

OWN_HANDLE = "7765:"


def has_fq(host):
    added = subprocess.run(host.command("tc", "qdisc", "add", "dev", "lo", "root", "fq"),
                           capture_output=True, timeout=60).returncode == 0
    if added:
        host.run("tc qdisc delete dev lo root")
    return added


def qdiscs(host):
    return json.loads(host.run("tc -json qdisc show"))


def root_qdisc(host, device):
    """As `tc` describes it; {} if there is no such device."""
    return next((each for each in qdiscs(host) if each["dev"] == device and each.get("root")), {})


def plumbing(host):
    """All that a refusal or a detach must leave as it was."""
    devices = json.loads(host.run("ip -json link show"))
    return ([(each["ifname"], each.get("xdp")) for each in devices],
            [(each["dev"], each["kind"], each["handle"], each.get("options"))
             for each in qdiscs(host)])
