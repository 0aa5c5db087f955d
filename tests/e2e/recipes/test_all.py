"""What holds for every recipe."""

import ipaddress
import re
import subprocess

import pytest

from lab.packets import ACK, SYN, TCP, ether, ip, tcp
from lab.peers import tcp_connection, transfer

from .support import EXAMPLES, FAMILIES, INFO_QUERY, echo_request, spend, start, unasked

RECIPES = sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir())
DOCUMENTATION = [ipaddress.ip_network(prefix) for prefix in
                 ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")]


@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.yaml")),
                         ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_policy_passes_check(weir_binary, path):
    done = subprocess.run([weir_binary, "check", path], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_readme_lists_every_recipe():
    assert sorted(re.findall(r"\((\S+)/weir.yaml\)", (EXAMPLES / "README.md").read_text())) \
        == RECIPES


def test_list_files_hold_only_documentation_ranges():
    entries = [ipaddress.ip_network(line) for path in EXAMPLES.rglob("*.txt")
               for line in path.read_text().splitlines() if not line.startswith("#")]
    assert entries
    for entry in entries:
        assert any(entry[0] in known and entry[-1] in known for known in DOCUMENTATION), entry


def something_for_every_cap(link):
    server = link.server_ip[4]
    return [unasked(link, 4000, 53), unasked(link, 4000, 27015, INFO_QUERY),
            unasked(link, 4000, 27015), unasked(link, 1900, 9), unasked(link, 4000, 443),
            unasked(link, 123, 123, bytes(440)), echo_request("10.1.0.7", server),
            *(ether(ip("10.1.0.7", server, TCP, tcp(4000, port, flags)))
              for flags in (SYN, ACK) for port in (53, 8080))]


def is_cap(rule):
    """Whether strangers share an allowance with the operator, whatever their addresses."""
    return not re.search("source|destination", str(rule.get("per", "source")))


@pytest.mark.parametrize("recipe", RECIPES)
def test_ssh_works_with_every_cap_spent(lab, weir_binary, recipe):
    link = lab.link(number=1 if recipe == "router" else 0)
    weir = lab.weir(link.server)
    start(weir, recipe)
    caps = [name for name, rule in weir.shown().items() if is_cap(rule)]
    assert bool(caps) == (recipe not in ("nginx-429", "router", "ssh"))
    for cap in caps:
        spend(weir, link, cap, something_for_every_cap(link))

    # Each family's is the first connection from its address, which is thus not `known`.
    for family in FAMILIES:
        operator, sshd = tcp_connection(link.client, link.server, link.server_ip[family], 22)
        assert transfer(operator, sshd, limit_bytes=10_000)[0] == 10_000
        assert transfer(sshd, operator, limit_bytes=10_000)[0] == 10_000
