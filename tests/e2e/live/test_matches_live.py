"""The matches and keys that a replay cannot show: interfaces, reloads, aggregates and hooks."""

import pytest

from lab.packets import UDP, ether, ip, udp
from lab.peers import drain, introduce, receive, send_aggregate, udp_socket
from lab.probe import NEIGHBOUR, PORT, SOURCE, SOURCE6, STRANGER, TEN, Probe
from lab.wait import wait_for

BOTH = ["eth0", "eth1"]
QUERY = {"offset": 0, "hex": b"query".hex()}

three_modes = pytest.mark.parametrize("mode", ["native", "generic", "tc"])


def second_probe(lab, link, probe):
    second = Probe(lab.link(link.server, link.client, number=1))
    second.receivers = probe.receivers
    return second


@three_modes
def test_rules_keys_and_deny_files_go_by_interface(lab, link, weir, probe, mode, tmp_path):
    (tmp_path / "bogons").write_text(f"{STRANGER}\n")
    probes = probe, second_probe(lab, link, probe)
    weir.start({**TEN, "interface": "eth1"},
               {**TEN, "name": "links", "port": 5001, "per": ["interface"]},
               {**TEN, "name": "pairs", "port": 5002, "per": ["source", "interface"]},
               deny_files=[{"file": "bogons", "interface": ["eth0"]}], interfaces=BOTH, mode=mode)

    def passed(source, port=PORT):
        return [each.passed(source, port=port) for each in probes]

    assert passed(SOURCE) == passed(SOURCE6) == [50, 10]
    assert passed(STRANGER) == [0, 10]
    assert (passed(SOURCE, 5001), passed(SOURCE6, 5001)) == ([10, 10], [0, 0])
    assert passed(SOURCE, 5002) == passed(NEIGHBOUR, 5002) == [10, 10]


def test_rule_and_deny_file_reach_an_interface_that_comes_late(lab, link, weir, probe, tmp_path):
    (tmp_path / "bogons").write_text(f"{STRANGER}\n")
    weir.start({**TEN, "interface": "eth1"}, interfaces=["eth*"],
               deny_files=[{"file": "bogons", "interface": ["eth1"]}])
    late = second_probe(lab, link, probe)
    wait_for(lambda: len(weir.status()["interfaces"]) == 2, "weir to be on eth1")
    assert [each.passed(source) for each in (probe, late) for source in (SOURCE, STRANGER)] == [
        50, 50, 10, 0]


def test_outbound_rule_goes_by_interface(lab, link, weir):
    links = link, lab.link(link.server, link.client, number=1)
    for each in links:
        introduce(each)
    weir.start({"proto": "udp", "direction": "out", "interface": "eth1", "rate": "1/hour",
                "burst": 40}, interfaces=BOTH)
    for each in links * 2:
        send_aggregate(each, "out", 4, 100)
    assert weir.judged(80) == (40, 40)


@pytest.mark.parametrize("key, before, after", [
    ("from_files", NEIGHBOUR, STRANGER), ("except_files", STRANGER, NEIGHBOUR)])
def test_reloaded_list_keeps_the_buckets(weir, probe, tmp_path, key, before, after):
    path, kept = tmp_path / "list", SOURCE if key == "from_files" else SOURCE6
    path.write_text(f"{kept}\n{before}\n")
    weir.start({**TEN, key: path.name})
    assert (probe.passed(count=4), probe.passed(NEIGHBOUR), probe.passed(STRANGER)) == (4, 10, 50)

    path.write_text(f"{kept}\n{after}\n10.9.0.1\n")
    weir.hang_up(lambda: weir.status()["lists"][0]["entries"] == 3, "the new list")
    assert (probe.passed(), probe.passed(NEIGHBOUR), probe.passed(STRANGER)) == (6, 50, 10)


@three_modes
def test_each_packet_is_counted_once_beside_a_mark_rule(weir, link, probe, mode):
    weir.start({**TEN, "length": "0-40"},
               {**TEN, "name": "large", "length": "500-600", "action": "mark", "mark": 1},
               {**TEN, "name": "query", "payload": QUERY, "burst": 5},
               {**TEN, "name": "all", "burst": 100_000}, mode=mode)
    receiver = udp_socket(link.server, "::", PORT)
    kinds = [b"tiny", bytes(500), b"query" * 20, b"other" * 20]
    probe.deliver(ether(ip(SOURCE, link.server_ip[4], UDP, udp(4000, PORT, data)))
                  for data in kinds * 30)
    arrived = drain(receiver)
    assert [arrived.count(data) for data in kinds] == [10, 30, 5, 30]
    assert [weir.counts(name) for name in ("r", "large", "query", "all")] == [
        (10, 20), (10, 20), (5, 25), (75, 0)]


@three_modes
def test_aggregate_has_the_length_of_its_segments(weir, link, mode):
    introduce(link)
    link.server.run("ethtool -K eth0 gro on rx-udp-gro-forwarding on")
    wide = {"proto": "udp", "rate": "1/hour", "burst": 1000}
    weir.start({**wide, "length": 1500}, {**wide, "name": "jumbo", "length": "1501-65535"},
               {**wide, "name": "marked", "length": 1500, "action": "mark", "mark": 1}, mode=mode)
    assert len(receive(send_aggregate(link, "in", 4, 1472), 40)) == 40
    assert [weir.counts(name) for name in ("r", "marked", "jumbo")] == [(40, 0), (40, 0), (0, 0)]


def test_payload_is_not_read_from_the_next_datagram_of_an_aggregate(weir, link):
    introduce(link)
    wide = {"rate": "1/hour", "burst": 1000}
    weir.start({**wide, "payload": {"offset": 99, "hex": "00"}},
               {**wide, "name": "past", "payload": {"offset": 100, "hex": "00"}}, mode="tc")
    assert len(receive(send_aggregate(link, "in", 4, 100), 40)) == 40
    assert (weir.counts(), weir.counts("past")) == ((40, 0), (0, 0))
