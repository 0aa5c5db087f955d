"""weir suggest on captures: its policy drops none of them, and limits ten times as much."""

import fcntl
import json
import os
import pty
import random
import struct
import subprocess

import pytest

from lab import packets as p
from lab.packets import ACK, SYN, TCP, UDP, ether, ip, pcap, tcp, udp

from .traffic import (DAY, HOST, HOST6, HOSTS, MS, OTHER, PEER, SECOND, US, datagram,
                      host_for, numbered_source, segment, spaced)

HOST_OPTIONS = ["--host", HOST, "--host", HOST6]
REST = ["rest-syn", "rest-tcp", "rest-udp", "rest-other"]
SERVICES = [(TCP, 22), (TCP, 443), (UDP, 53), (UDP, 51820), (TCP, 8080), (p.GRE, 0)]


@pytest.fixture
def run(weir_binary):
    """Runs weir suggest with these bytes on its standard input."""
    def run(capture, *words):
        done = subprocess.run([weir_binary, "suggest", *words], input=capture,
                              capture_output=True, timeout=60)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


@pytest.fixture
def suggest(run):
    """The report for some records, with its rules by name."""
    def suggest(records):
        status, output, errors = run(pcap(records), "-", "--json", *HOST_OPTIONS)
        assert status == 0, errors
        report = json.loads(output)
        report["rules"] = {rule["name"]: rule for rule in report["rules"]}
        return report

    return suggest


def steady(rate, seconds, frame=datagram()):
    return spaced([frame] * round(rate * seconds), round(SECOND / rate))


def download(server, port, count, start=SYN, at=0):
    """The host fetches `count` segments in as many milliseconds, and acknowledges some."""
    host = host_for(server)
    frames = [segment(SYN, host, server, port, 443)] if start == SYN else []
    for number in range(count):
        frames.append(ether(ip(server, host, TCP, tcp(443, port, ACK, bytes(100)))))
        if number < 2 or number % 10 == 0:
            frames.append(ether(ip(host, server, TCP, tcp(port, 443, ACK, ack=100 * number))))
    return spaced(frames, MS, at)


def lookup(rng, server, at):
    """A DNS query of the host's, on one of so few ports that some have been sent to unasked."""
    host, port = host_for(server), rng.choice([51820, 40000, 40001, 1500])
    answer = p.fragments(server, host, UDP, udp(53, port, bytes(rng.choice([50, 3000]))))
    return (spaced([datagram(host, server, port, 53)], 0, at)
            + spaced(map(ether, answer), rng.choice([0, 600 * MS]), at + MS))


def message(rng, source, proto, port):
    """The frames of one message to the host, in some shape that weir sees through."""
    host, shape = host_for(source), rng.randrange(8)
    body = tcp(40000, port, ACK) if proto == TCP else udp(40000, port)
    if shape == 0:
        packets = p.fragments(source, host, proto, body + bytes(3000), ident=rng.randrange(50))
    elif shape == 1:
        packets = [ip(source, host, proto, body + bytes(9000))]
    elif shape == 2 and ":" in source:
        packets = [ip(source, host, proto, body, extensions=[p.extension(p.ROUTING, 24)])]
    elif shape == 3:
        packets = [p.pppoe(ip(source, host, proto, body))]
    else:
        packets = [ip(source, host, proto, body)]
    return [ether(packet, vlans=[7] * rng.randrange(3)) for packet in packets]


def client(rng, number, length_ns):
    """The records of one client, which over IPv6 has several addresses in its /64."""
    service, six = rng.choice(SERVICES), rng.random() < 0.4
    clump, clumps = rng.choice([1, 1, 3, 30]), rng.choice([1, 2, 8])
    clumps *= 10 if clump == 1 else 1
    for index in range(clumps):
        at = index * length_ns // clumps if number % 2 else rng.randrange(length_ns)
        source = f"2001:db8:1:{number}::{rng.randrange(1, 9)}" if six else numbered_source(number)
        frames = [frame for _ in range(clump) for frame in message(rng, source, *service)]
        yield from spaced(frames, rng.choice([0, 50 * US]), at)


def normal_traffic(rng, length_ns):
    """All records, and those of each client."""
    clients = [list(client(rng, number, length_ns)) for number in range(rng.choice([1, 8, 40]))]
    own = []
    for number in range(rng.randrange(4)):
        server = rng.choice([OTHER, "2001:db8:2::9"])
        own += download(server, 45000 + number, 100, rng.choice([SYN, ACK]),
                        rng.randrange(length_ns))
        own += lookup(rng, server, rng.randrange(length_ns))
    records = sorted(sum(clients, own), key=lambda record: record[0])
    for index in rng.sample(range(len(records)), len(records) // 50):
        records[index] = records[index][0] - rng.randrange(SECOND), records[index][1]
    return records, clients


SEEDS = int(os.environ.get("WEIR_SUGGEST_SEEDS", 5))
LENGTHS = [50 * MS, SECOND, 5 * SECOND, 40 * SECOND, 900 * SECOND]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_normal_traffic_passes_and_tenfold_clients_do_not(suggest, replay, seed):
    records, clients = normal_traffic(random.Random(seed), LENGTHS[seed % len(LENGTHS)])
    policy = suggest(records)["policy"]
    # Each client comes back alone, ten times as heavy. One replay does for all: loading is slow.
    heavy = [(time + (number + 1) * DAY, frame) for number, each in enumerate(clients)
             for time, frame in sorted(each * 10, key=lambda record: record[0])]

    outcome = replay(policy, records + heavy, HOSTS)
    assert "-" not in outcome.verdicts[:len(records)]
    assert "-" in outcome.verdicts[len(records):]


@pytest.mark.parametrize("rate, seconds", [(1000, 0.2), (100, 1), (50, 10), (1, 5), (0.1, 600)])
def test_steady_sender_sits_near_70_percent_and_one_ten_times_as_fast_is_limited(
        suggest, replay, rate, seconds):
    records = steady(rate, seconds)
    report = suggest(records)
    for rule in report["rules"].values():
        assert 0.6 <= rate * rule["period"] / rule["rate"] <= 0.7

    fast = [(time + DAY, frame) for time, frame in steady(10 * rate, seconds, datagram(OTHER))]
    verdicts = replay(report["policy"], records + fast, HOSTS).verdicts
    assert "-" not in verdicts[:len(records)]
    assert verdicts.count("-") > len(fast) / 2


def test_each_service_has_its_own_limits_and_every_cap_a_way_in(suggest):
    report = suggest(sorted(steady(100, 2) + steady(10, 2, segment(ACK, OTHER, dport=22))))
    rules = {rule["name"]: rule for rule in report["policy"]["rules"]}

    assert {name: rule["rate"] for name, rule in rules.items()} == {
        "dns": "150/s", "dns-total": "150/s", "ssh": "15/s", "all": "150/s",
        **dict.fromkeys(REST, "150/s")}
    assert set(rules["dns-total"]["exempt"]) == {"replies", "known", "ongoing"}
    assert set(rules["rest-other"]["exempt"]) == {"replies", "established", "known", "ongoing"}
    assert "except-port: tcp/22," in report["text"]
    assert report["flood"] is None


def test_first_time_client_gets_in_during_any_flood(suggest, replay):
    visits = [record for number in range(100) for record in spaced(
        [segment(flags, numbered_source(number), dport=443) for flags in [SYN] + [ACK] * 9], MS,
        number * 20 * MS)]
    report = suggest(visits)
    assert report["rules"]["https-syn"]["rate"] * 5 < report["rules"]["https-total"]["rate"]

    records, client = [], segment(SYN, OTHER, dport=443)
    for second in range(2):
        floods = [frame for number in range(5000 * second, 5000 * second + 2000)
                  for source in [numbered_source(number)]
                  for frame in (segment(SYN, source, dport=443), segment(SYN, source, dport=9),
                                segment(ACK, source, dport=443), datagram(source))]
        records += spaced([*floods, client], 0, second * SECOND)
    outcome = replay(report["policy"], records, HOSTS)
    assert outcome.verdicts[-1] == "+" and outcome.passed < len(records) / 4


def test_ssh_that_was_idle_during_the_capture_is_not_held_to_its_limits(suggest, replay):
    login = steady(100, 1, segment(ACK, OTHER, dport=22))

    assert "-" not in replay(suggest(steady(0.1, 600))["policy"], login, HOSTS).verdicts


def test_aggregate_in_a_file_counts_as_its_segments(suggest):
    aggregate = ether(ip(PEER, HOST, TCP, tcp(4000, 443, ACK, bytes(40 * 1460))))
    rule = suggest(steady(10, 2, aggregate))["rules"]["https"]

    assert rule["packets"] == 20 * 40 and rule["rate"] > 10 * 40


@pytest.mark.parametrize("start", [SYN, ACK], ids=["whole", "begun before the capture"])
def test_download_is_no_service_and_raises_no_limit(suggest, start):
    report = suggest(sorted(steady(20, 3) + download(OTHER, 45000, 2000, start),
                            key=lambda record: record[0]))

    assert set(report["rules"]) - {"all-client-ports"} == {"dns", "dns-total", "all", *REST}
    assert max(rule["rate"] for rule in report["rules"].values()) <= 35


def chatter(rng):
    """One packet of a few flows, in either direction and with any flags."""
    ends = [(HOST, rng.choice([45000, 45001])), (OTHER, 443)]
    (source, source_port), (destination, port) = rng.sample(ends, 2)
    if rng.random() < 0.3:
        return datagram(source, destination, source_port, port)
    flags = rng.choice([ACK] * 8 + [SYN, SYN | ACK, p.FIN | ACK, p.RST])
    message = tcp(source_port, port, flags, bytes(rng.random() < 0.1), seq=rng.randrange(2),
                  ack=rng.randrange(100_000))
    return ether(ip(source, destination, TCP, message))


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_what_is_left_out_as_a_reply_is_exempt_in_the_kernel(suggest, replay, seed):
    rng, records, at = random.Random(seed), [], 0
    for _ in range(300):
        at += rng.choice([0, 0, 0, 1, 1, 16, 18, 60, 119, 130, 139, 200]) * SECOND + MS
        records += spaced([chatter(rng)], 0, at)
    records += spaced([datagram()], 0, at)
    refuse_all = {"rules": [{"name": "r", "rate": 0, "action": "count",
                             "exempt": ["replies", "established"]}]}

    assert 0 < suggest(records)["totals"]["replies"] <= replay(
        refuse_all, records, HOSTS).packets()[2]


def test_service_that_starts_after_a_port_scan_is_found(suggest, replay):
    scan = spaced([segment(SYN, OTHER, dport=port) for port in range(100, 400)], 10 * MS)
    records = scan + spaced([datagram()] * 100, 0, 5 * SECOND)
    report = suggest(records)

    assert set(report["rules"]) == {"dns", "dns-total", "all", *REST}
    assert "-" not in replay(report["policy"], records, HOSTS).verdicts


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
def test_busiest_address_is_the_host_and_the_text_is_a_policy(run, weir_binary, tmp_path, piped):
    capture = pcap(spaced([datagram(PEER), datagram(OTHER), datagram(HOST, PEER, 53)] * 20, MS))
    (tmp_path / "capture").write_bytes(capture)
    status, text, errors = run(capture, "-" if piped else tmp_path / "capture")

    assert status == 0 and f"the busiest address, {HOST}" in errors
    assert f"--host {HOST}\n" in text and "from 60 packets" in text
    (tmp_path / "weir.yaml").write_text(text)
    subprocess.run([weir_binary, "check", tmp_path / "weir.yaml"], check=True)


FLOODS = {
    "TCP SYNs": lambda n: segment(SYN),
    "addresses are forged": lambda n: datagram(numbered_source(n)),
    "UDP answers": lambda n: datagram(sport=123, dport=4000),
    "unanswered": lambda n: datagram(),
}


@pytest.mark.parametrize("sign", FLOODS)
def test_flood_is_named_by_its_sign(suggest, sign):
    report = suggest(spaced(map(FLOODS[sign], range(2000)), 100 * US))

    assert sign in report["flood"] and "WARNING: this traffic looks like a flood" in report["text"]


def test_surge_is_a_flood_but_busy_answered_traffic_is_not(suggest):
    exchange = [datagram(), datagram(HOST, PEER, 53, 4000)]

    assert suggest(spaced(exchange * 5000, 500 * US))["flood"] is None
    surge = spaced(exchange * 50, 50 * MS) + spaced(exchange * 2000, 100 * US, 5 * SECOND)
    assert "the usual one has under 16" in suggest(surge)["flood"]


@pytest.mark.parametrize("capture, words, status, message", [
    (b"", ["-"], 1, "it is empty"),
    (pcap([]), ["-"], 1, "there are no packets"),
    (pcap(spaced([ether(p.arp_request(PEER, HOST))], 0)), ["-"], 1, "none of the packets is IP"),
    (pcap(steady(1, 1), snap=14), ["-"], 1, "cut off before their addresses"),
    (pcap(steady(1, 1)), ["-", "--host", OTHER], 1, "no packet is to or from the host"),
    (pcap(download(OTHER, 45000, 5)), ["-", "--host", HOST], 1, "the host's own or a reply"),
    (pcap(steady(5, 1))[:-3], ["-"], 1, "cut short at packet 5"),
    (b"", [], 2, "either a capture or --live"),
    (b"", ["-", "--for", "1s"], 2, "--for goes only with --live"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_useless_input_is_refused_with_the_cause(run, capture, words, status, message):
    done = run(capture, *words)

    assert done[:2] == (status, "") and message in done[2]


def crowd(count):
    """A capture in which each packet has a new source, a million a second."""
    frame = datagram()
    record = struct.Struct("<IIII26s4s12s")
    return pcap([]) + b"".join(
        record.pack(1 + n // 10**6, n % 10**6 * US, 42, 42, frame[:26],
                    (0x0A000000 + n).to_bytes(4, "big"), frame[30:]) for n in range(count))


@pytest.mark.unsanitized("the address space is far over any limit")
def test_crowd_passes_takes_bounded_memory_and_shows_progress(weir_binary, replay, tmp_path):
    (tmp_path / "crowd").write_bytes(crowd(400_000))
    terminal, its_end = pty.openpty()
    fcntl.fcntl(terminal, fcntl.F_SETFL, os.O_NONBLOCK)
    # Following every source would take 240 MB for each of two rules.
    done = subprocess.run(["prlimit", f"--data={128 << 20}", weir_binary, "suggest", "--json",
                           tmp_path / "crowd"], stdout=subprocess.PIPE, stderr=its_end, timeout=120)
    shown = os.read(terminal, 1 << 16)
    os.close(terminal)
    os.close(its_end)

    assert done.returncode == 0 and b" s left" in shown
    report = json.loads(done.stdout)
    assert "too many sources" in " ".join(report["warnings"])
    assert "400000 passed, 0 dropped" in replay.run(report["policy"], tmp_path / "crowd").stdout
