"""examples/ssh, on the replay clock."""

from lab.packets import ACK, SYN
from replay.traffic import HOUR, OTHER, PEER, PEER6, SECOND, at_once, cases, segment, spaced


def tries(count, source=PEER):
    return [segment(SYN, source, sport=2000 + number, dport=22) for number in range(count)]


@cases("source, gap", {"ipv4": (PEER, 2 * SECOND), "ipv6": (PEER6, 2 * SECOND),
                       "slow": (PEER, 5 * SECOND)})
def test_steady_guesser_gets_five_tries_and_then_none(replay, source, gap):
    count = HOUR // gap
    assert replay("ssh", spaced(tries(count, source), gap)).verdicts == "+" * 5 + "-" * (count - 5)


def test_login_every_ten_seconds_always_passes(replay):
    assert replay("ssh", spaced(tries(360), 10 * SECOND)).passed == 360


def test_ban_spares_open_sessions_and_others_and_ends_after_a_pause(replay):
    spared = [segment(ACK, sport=2000, dport=22), segment(SYN, dport=443), *tries(1, OTHER)]
    records = at_once(tries(7)) + at_once(spared, SECOND) + at_once(tries(1), 32 * SECOND)
    assert replay("ssh", records).verdicts == "+++++--" + "+++" + "+"
