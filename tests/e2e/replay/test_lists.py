"""List files, in the forms in which people download and save them."""

import random
from ipaddress import ip_address, ip_network

import pytest

from lab.packets import ACK, SYN, pcap

from .traffic import (HOST, HOSTS, OTHER, OTHER6, PEER, PEER6, allowance, at_once, cases, datagram,
                      passed_by_source, policy, segment)

SOURCES = ["198.51.100.6", PEER, "198.51.100.20", "198.51.100.21", "198.51.101.0", PEER6, OTHER6]
NETWORK = SOURCES[:4]


def denied(replay, files, sources=SOURCES):
    passed = passed_by_source(replay, policy(deny_files=files), sources)
    return [source for source in sources if not passed[source]]


@cases("text, listed", {
    "firehol": ("#\n# level 1\n#\n198.51.100.0/24\n2001:db8:1::/48\n", NETWORK + [PEER6]),
    "addresses": (f"{PEER}\n{PEER6}\n", [PEER, PEER6]),
    "spamhaus_text": ("; Spamhaus DROP List\n198.51.100.0/24 ; SBL1\n", NETWORK),
    "only_comments": ("; This list has been merged\n; EOF\n", []),
    "spamhaus_json": ('{"cidr":"198.51.100.0/24","sblid":"SBL1"}\n'
                      '{"type":"metadata","records":1}\n', NETWORK),
    "ipsum": (f"# IP\tnumber of lists\n{PEER}\t3\n", [PEER]),
    "spreadsheet": (f"address,reason\n{PEER},spam\n", [PEER]),
    "range": ("198.51.100.7-198.51.100.20\n", [PEER, "198.51.100.20"]),
    "host_bits_and_mapped": ("198.51.100.77/24\n::ffff:198.51.101.0\n", SOURCES[:5]),
})
def test_each_form_is_read_clean_and_as_windows_saves_it(replay, text, listed):
    saved = "\ufeff" + text.replace("\n", "\r\n\r\n").rstrip()
    for content in text, saved:
        replay.save(content.encode(), "list")
        assert denied(replay, "list") == listed, content


@cases("content, place", {
    "joined_addresses": (b"192.0.2.9\n198.51.100.3254.0.2.1\n", "list:2"),
    "joined_prefixes": (b"# one\n\n198.51.100.0/222001:db8::/32\n", "list:3"),
    "joined_on_the_first_line": (b"198.51.100.3254.0.2.1\n192.0.2.9\n", "list:1"),
    "backward_range": (b"192.0.2.9\n198.51.100.20-198.51.100.7\n", "list:2"),
    "html_page": (b"<!DOCTYPE html>\n<html>\n<body>Not found</body>\n</html>\n", "list:"),
    "html_on_one_line": (b"<html><body>Not found</body></html>\n", "list:1"),
    "zero_bytes": (b"", "list"),
    "nul_bytes": (bytes(4096), "list:1"),
})
def test_bad_list_is_an_error_with_its_line(replay, content, place):
    replay.save(content, "list")
    done = replay.run(policy(deny_files="list"), replay.save(pcap(at_once([datagram()]))))
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{replay.folder}/{place}" in done.stderr


def test_allow_files_beat_deny_files_and_rules(replay):
    replay.save(b"198.51.100.0/24\n", "first")
    replay.save(b"2001:db8::/32\n", "second")
    replay.save(f"{PEER}\n{PEER6}\n".encode(), "friends")
    limits = policy(allowance(2), deny_files=["first", "second"], allow_files="friends")
    expected = {PEER: 5, PEER6: 5, "198.51.100.8": 0, OTHER6: 0, OTHER: 2}
    assert passed_by_source(replay, limits, expected, 5) == expected


@pytest.mark.parametrize("rules", [[], [allowance(5, exempt=[])]], ids=["no_rule", "no_exemption"])
def test_deny_files_spare_replies(replay, rules):
    replay.save(f"{PEER}\n".encode(), "list")
    frames = [segment(SYN, HOST, PEER, 40000, 443), segment(SYN | ACK, PEER, HOST, 443, 40000),
              segment(ACK, PEER, HOST, 443, 40001), segment(SYN)]
    outcome = replay(policy(*rules, deny_files="list"), at_once(frames), HOSTS)
    assert (outcome.verdicts, outcome.other("denied")) == ("++--", 2)


def test_edges_of_many_overlapping_prefixes_are_exact(replay):
    rng = random.Random(1)
    networks = [ip_network((base + rng.getrandbits(bits), length), strict=False)
                for base, bits, lengths in [(10 << 24, 24, (20, 23, 24, 25, 30, 32, 32, 32)),
                                            (0x20010db8 << 96, 96, (44, 48, 64, 65, 127, 128))]
                for length in rng.choices(lengths, k=5000)]
    replay.save("".join(f"{network}\n" for network in networks).encode(), "list")
    lengths, members = {network.prefixlen for network in networks}, set(networks)
    edges = {end + step for network in rng.sample(networks, 500)
             for end in (network[0], network[-1]) for step in (-1, 0, 1)}

    def is_listed(source):
        source = ip_address(source)
        return any(ip_network((source, length), strict=False) in members
                   for length in lengths if length <= source.max_prefixlen)

    sources = sorted(map(str, edges))
    assert denied(replay, "list", sources) == list(filter(is_listed, sources))
