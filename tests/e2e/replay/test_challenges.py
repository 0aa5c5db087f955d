"""Challenges on the replay clock, where a SYN's only proof is its retransmission."""

import random
import struct

from lab.packets import ACK, SYN, TCP, UDP, dns_query, ether, ip, pcap, tcp, udp

from .traffic import (HOST, HOST6, MIDNIGHT, MS, OTHER, PEER, PEER6, SECOND, allowance, at_once,
                      cases, policy, rule, segment)

KEYS = {"proto": "tcp", "syn": True, "per": "total", "action": "challenge"}


def syn(source=PEER, sport=4000, dport=80, seq=1):
    return ether(ip(source, HOST6 if ":" in source else HOST, TCP, tcp(sport, dport, SYN, seq=seq)))


def after_a_spent_cap(replay, records, *others, **keys):
    outcome = replay(policy(allowance(2, **{**KEYS, **keys}), *others),
                     at_once([syn(OTHER)] * 2) + records)
    assert outcome.verdicts[:2] == "++"
    return outcome


@cases("first, again, wait, verdict", {
    "after a second": (syn(), syn(), SECOND, "+"),
    "ipv6": (syn(PEER6), syn(PEER6), SECOND, "+"),
    "after 16 s": (syn(), syn(), 16 * SECOND, "+"),
    "at once": (syn(), syn(), MS, "-"),
    "after 0.4 s": (syn(), syn(), 400 * MS, "-"),
    "after a minute": (syn(), syn(), 60 * SECOND, "-"),
    "other number": (syn(), syn(seq=2), SECOND, "-"),
    "other source port": (syn(), syn(sport=4001), SECOND, "-"),
    "other port": (syn(), syn(dport=81), SECOND, "-"),
    "other source": (syn(), syn("198.51.100.8"), SECOND, "-"),
})
def test_only_the_same_syn_in_its_time_is_a_retransmission(replay, first, again, wait, verdict):
    outcome = after_a_spent_cap(replay, at_once([first]) + at_once([again], wait))
    assert outcome.verdicts[2:] == "-" + verdict
    assert outcome.effect(2, "challenge") == "retransmission"
    assert (outcome.rules["r"]["challenged"], outcome.rules["r"]["proven"]) == (
        (1, 1) if verdict == "+" else (2, 0))


@cases("per", {"total": "total", "port": "port"})
def test_forger_who_repeats_gets_one_more_allowance(replay, per):
    syns = [syn(sport=port) for port in range(5000, 5050)]
    outcome = after_a_spent_cap(replay, [record for second in range(5)
                                         for record in at_once(syns, second * SECOND)], per=per)
    assert outcome.passed == 4


def test_other_rules_refuse_a_retransmission_at_no_cost_to_the_allowance(replay):
    syns = [*(syn(sport=port) for port in range(5000, 5005)), syn(PEER6)]
    outcome = after_a_spent_cap(replay, at_once(syns) + at_once(syns, SECOND),
                                rule("1/s", name="each", burst=1, **{"from": PEER}))
    assert outcome.verdicts[8:] == "+----+"


def test_of_a_million_forged_syns_a_second_few_pass_and_clients_do(replay):
    chance = random.Random(14)
    template = bytearray(syn())
    clients = {number * 5000: syn(sport=number + 1) for number in range(100)}
    clients |= {at + 1_000_000: frame for at, frame in clients.items()}

    def forged():
        template[26:30] = struct.pack("!I", 10 << 24 | chance.getrandbits(24))
        template[38:42] = chance.randbytes(4)
        return bytes(template)

    records = ((MIDNIGHT + at * 1000, clients.get(at) or forged()) for at in range(1_500_000))
    outcome = replay.file(policy(rule("2000/s", **KEYS)), replay.save(pcap(records)))
    assert all(outcome.verdicts[at] == "+" for at in clients if at >= 1_000_000)
    assert outcome.rules["r"]["proven"] <= 100 + 1_500_000 // 10_000


def test_only_queries_are_challenged(replay):
    frames = [ether(ip(PEER, HOST, UDP, udp(4000, 53, data))) for data in (dns_query(), bytes(30))]
    outcome = replay(policy(rule(0, proto="udp", action="challenge")), at_once(frames))
    assert outcome.verdicts == "--"
    assert [outcome.effect(index, "challenge") for index in (0, 1)] == ["truncation", 0]


def test_syn_ack_in_a_rule_for_the_flag_is_only_dropped(replay):
    outcome = after_a_spent_cap(replay, at_once([segment(SYN | ACK)]), syn=False, tcp_flags="syn")
    assert (outcome.verdicts[2], outcome.rules["r"]["challenged"]) == ("-", 0)
