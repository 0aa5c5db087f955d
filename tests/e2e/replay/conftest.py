"""The `replay` fixture: a policy and records go in, verdicts and counters come out."""

import json
import os
import subprocess

import pytest

from lab.packets import pcap

from .conversation import Link
from .traffic import HOST, HOST6, OTHER, OTHER6, PEER, PEER6


class Outcome:
    """One replay. `verdicts` has a character for each packet: + passed, - dropped."""

    def __init__(self, report):
        self.report = report
        self.verdicts = "".join({"pass": "+", "drop": "-"}[word] for word in report["verdicts"])
        self.passed = self.verdicts.count("+")
        self.effects = {effect["packet"] - 1: effect for effect in report["effects"]}
        self.rules = {rule["name"]: rule for rule in report["rules"]}

    def packets(self, rule="r"):
        """(passed, limited, exempt) of a rule."""
        return tuple(self.rules[rule][key]["packets"] for key in ("passed", "limited", "exempt"))

    def effect(self, index, kind):
        """The delay_ns, mark or reject of a packet, counted from 0; 0 if it has none."""
        return self.effects.get(index, {}).get(kind) or 0

    def other(self, counter):
        return self.report["other"][counter]["packets"]


class Replay:
    def __init__(self, binary, folder):
        self.binary = binary
        self.folder = folder

    def command(self, policy, capture, *options):
        path = self.folder / "policy.yaml"
        path.write_text(json.dumps(policy))
        return [str(self.binary), "replay", "-c", str(path), str(capture), *options]

    def save(self, content, name="capture.pcap"):
        path = self.folder / name
        path.write_bytes(content)
        return path

    def run(self, policy, capture, *options, stdin=b""):
        """The finished process, with its output as text."""
        done = subprocess.run(self.command(policy, capture, *options), input=stdin,
                              capture_output=True, timeout=120)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def file(self, policy, capture, hosts=()):
        options = [word for host in hosts for word in ("--host", host)]
        done = self.run(policy, capture, "--json", "--verdicts", *options)
        warnings = [line for line in done.stderr.splitlines() if "header row" not in line]
        assert (done.returncode, warnings) == (0, [])
        return Outcome(json.loads(done.stdout))

    def __call__(self, policy, records, hosts=(), **format_options):
        path = self.save(pcap(records, **format_options))
        outcome = self.file(policy, path, hosts)
        path.unlink()
        assert len(outcome.verdicts) == len(records)
        return outcome


@pytest.fixture
def replay(weir_binary, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("loading a BPF program needs root")
    return Replay(weir_binary, tmp_path)


@pytest.fixture(params=[(HOST, PEER, OTHER), (HOST6, PEER6, OTHER6)], ids=["ipv4", "ipv6"])
def link(request):
    return Link(*request.param)
