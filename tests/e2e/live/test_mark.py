"""`action: mark`: the excess passes, with a mark that nftables sees."""

import http.client
import json
import socket
import time

import pytest

from lab.nginx import start_nginx
from lab.peers import connects, introduce, udp_socket
from lab.probe import PORT, TEN
from lab.wait import Stopwatch, wait_for

SO_MARK = 36
MARKING = {**TEN, "action": "mark", "mark": "0x10"}


class Marks:
    """Counts datagrams by their mark, in nftables."""

    def __init__(self, host, hook="prerouting", family="inet", port=PORT):
        self.host, self.family = host, family
        host.run(f"nft 'table {family} seen {{ "
                 "set marks { type mark; flags dynamic; counter; }; "
                 f"chain count {{ type filter hook {hook} priority 0; "
                 f"udp dport {port} add @marks {{ meta mark }}; }}; }}'")

    def counts(self):
        listing = json.loads(self.host.run(f"nft --json list set {self.family} seen marks"))
        entries = [entry["elem"] for entry in listing["nftables"][1]["set"].get("elem", [])]
        return {entry["val"]: entry["counter"]["packets"] for entry in entries}

    def of(self, packets):
        wait_for(lambda: sum(self.counts().values()) >= packets, f"nftables to see {packets}")
        return self.counts()


def test_inbound_excess_arrives_marked_and_is_counted_once(weir, link, probe, mode):
    marks = Marks(link.server)
    weir.start(MARKING, mode=mode)
    assert [probe.passed(source, 30) for source in link.client_ip.values()] == [30, 30]
    assert marks.of(60) == {0: 20, 0x10: 40}
    assert weir.counts() == (20, 40)


def test_marked_excess_goes_on_to_other_rules_and_masks_combine(weir, link, probe, mode):
    marks = Marks(link.server)
    weir.start({**MARKING, "mark": "0x10/0xf0"},
               {**MARKING, "name": "second", "burst": 15, "mark": "0x3/0xf"},
               {**TEN, "name": "hard", "burst": 22}, mode=mode)
    assert probe.passed(count=30) == 22
    assert marks.of(22) == {0: 10, 0x10: 5, 0x13: 7}
    assert weir.counts("hard") == (22, 8)


def test_outbound_mark_changes_only_the_bits_of_its_mask(weir, link, mode):
    # A mark ends at the edge of a namespace, so both ends of this pair are on the server.
    link.server.ip("link add near type veth peer name far", "link set near up", "link set far up",
                   "address add 198.18.9.1/24 dev near", "address add 2001:db8:9::1/64 dev near",
                   "neighbour add 198.18.9.2 lladdr 02:00:00:00:00:09 dev near",
                   "neighbour add 2001:db8:9::2 lladdr 02:00:00:00:00:09 dev near",
                   "link show near")
    marks = Marks(link.server, hook='ingress device "far"', family="netdev")
    weir.start({**MARKING, "direction": "out", "mark": "0x10/0xf0"}, mode=mode, interfaces=["near"])
    for local, remote in ("198.18.9.1", "198.18.9.2"), ("2001:db8:9::1", "2001:db8:9::2"):
        sender = udp_socket(link.server, local)
        sender.setsockopt(socket.SOL_SOCKET, SO_MARK, 0x1e2)
        for _ in range(30):
            sender.sendto(b"x", (remote, PORT))
    assert marks.of(60) == {0x1e2: 20, 0x112: 40}
    assert weir.counts() == (20, 40)


def test_paused_rule_marks_nothing(weir, link, probe):
    marks = Marks(link.server)
    weir.start(MARKING)
    weir.command("pause", "r", "--for", "5m")
    assert probe.passed(count=30) == 30
    weir.command("resume")
    assert probe.passed(count=5) == 5
    assert marks.of(35) == {0: 30, 0x10: 5}


def test_later_tc_filter_sees_admitted_and_marked_packets(weir, link, probe, mode):
    weir.start(MARKING, mode=mode)
    link.server.ip("link add copy type veth peer name copies", "link set copy up",
                   "link set copies up", "link show copy")
    link.server.run("tc qdisc replace dev eth0 clsact",
                    "tc filter add dev eth0 ingress pref 60000 protocol ip u32 match u32 0 0 "
                    "action mirred egress mirror dev copy")
    copies = Marks(link.server, hook='ingress device "copies"', family="netdev")
    assert probe.passed(count=30) == 30
    assert copies.of(30) == {0: 10, 0x10: 20}


def test_rule_comes_and_goes_under_traffic_with_no_loss(lab, weir, link, mode):
    introduce(link)
    marks = Marks(link.server, port=9)
    weir.start({"proto": "udp", "rate": "10000000/s"}, mode=mode)
    with lab.flooding(link, rate=2000) as flood:
        weir.command("add", "slow", "proto=udp", "rate=0", "action=mark", "mark=0x10")
        wait_for(lambda: 0x10 in marks.counts(), "a marked packet")
        weir.command("unset", "slow")
        unmarked = marks.counts().get(0, 0)
        wait_for(lambda: marks.counts().get(0, 0) > unmarked, "another plain packet")
    assert sum(marks.of(flood.sent).values()) == flood.sent
    assert weir.counts() == (flood.sent, 0)


@pytest.fixture
def recipe(lab, link, source_tree):
    """The folder of the nginx recipe, whose nftables and nginx files are in force beside a site."""
    folder = source_tree / "examples/nginx-429"
    start_nginx(lab, link, f"include {folder}/nginx.conf;")
    link.server.run(*[f"nft -f {folder}/nftables.conf"] * 2)
    return folder


def fetch(link, family):
    """(status, Retry-After) of one request on a new connection."""
    with link.client.inside():
        client = http.client.HTTPConnection(link.server_ip[family], 80, timeout=10)
        client.request("GET", "/")
    with client.getresponse() as response:
        client.close()
        return response.status, response.getheader("Retry-After")


def test_nginx_recipe_answers_the_excess_with_429(weir, link, recipe):
    weir.run("-c", recipe / "weir.yaml")
    for family in 4, 6:
        watch = Stopwatch()
        answers = [fetch(link, family) for _ in range(50)]
        assert answers[:20] == [(200, None)] * 20
        assert set(answers) == {(200, None), (429, "1")}
        assert answers.count((200, None)) <= 20 + watch.seconds
    time.sleep(1)  # as Retry-After asks
    assert (fetch(link, 4), fetch(link, 6)) == ((200, None), (200, None))
    assert not connects(link.client, (link.server_ip[4], 8429), patience_s=0.1)
