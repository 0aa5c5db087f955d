"""The pairs of docs/translating.md, and putting either half of one in force on a test host."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

PAGE = Path(__file__).resolve().parents[3] / "docs/translating.md"

NFT_CHAIN = ("nft 'add table inet filter; "
             "add chain inet filter input { type filter hook input priority filter; }'\n")


class Pair(NamedTuple):
    """Shell commands, and the YAML of weir's rules."""

    commands: str
    rules: str

    @property
    def tool(self):
        return self.commands.split()[0]


def _read_pairs():
    text = PAGE.read_text()
    found = re.findall(r"```sh\n([^`]*)```\n```yaml\n(- \{name: ([\w-]+)[^`]*)```", text)
    pairs = {name: Pair(commands, rules) for commands, rules, name in found}
    assert text.count("```") == 4 * len(pairs), "a code block is in no pair, or a name is repeated"
    return pairs


PAIRS = _read_pairs()


def _ufw_commands(commands, folder):
    """ufw prints its rules from settings of our own, since enabling it writes outside the host."""
    settings = folder / "etc/ufw"
    shutil.copytree("/usr/share/ufw/iptables", settings)
    shutil.copy("/usr/share/ufw/ufw.conf", settings)
    (settings / "applications.d").mkdir()
    (folder / "etc/default").mkdir()
    (folder / "etc/default/ufw").write_text("IPV6=no\nDEFAULT_APPLICATION_POLICY=SKIP\n" + "".join(
        f"DEFAULT_{chain}_POLICY=ACCEPT\n" for chain in ("INPUT", "OUTPUT", "FORWARD")))
    return (f"ufw --datadir={folder} --dry-run {commands.removeprefix('ufw').strip()} |"
            " sed '/^COMMIT/q' | iptables-restore\n"
            "iptables -A INPUT -j ufw-user-input")


def enforce_rival(lab, host, pair):
    commands = pair.commands
    if pair.tool == "nft":
        commands = NFT_CHAIN + commands
    elif pair.tool == "ufw":
        commands = _ufw_commands(commands, lab.folder)
    done = subprocess.run(host.command("bash", "-e", "-o", "pipefail", "-c", commands),
                          capture_output=True, text=True, timeout=60)
    if "Failed to load TC action module" in done.stderr:
        pytest.skip("this kernel has no police action; scripts/vm-test runs this")
    assert done.returncode == 0, done.stderr


def enforce_weir(lab, host, pair):
    weir = lab.weir(host)
    weir.policy_file.write_text(f"interfaces: [eth0]\nrules:\n{pair.rules}")
    weir.run("-c", weir.policy_file)
