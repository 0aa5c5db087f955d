"""examples/ssh, on the replay clock."""

from lab.packets import ACK, SYN, ether
from replay.conversation import Link, over_tcp
from replay.traffic import (HOSTS, HOUR, MS, OTHER, PEER, PEER6, SECOND, at_once, cases, host_for,
                            segment, spaced)


def handshake(number, source=PEER, port=22):
    link, ports = Link(host_for(source), source, None), (2000 + number, port)
    return [ether(link.back(over_tcp(*ports, SYN))),
            ether(link.out(over_tcp(*ports[::-1], SYN | ACK, seq=9))),
            ether(link.back(over_tcp(*ports, ack=10)))]


def tries(count, gap, source=PEER, at=0):
    return [record for number in range(count)
            for record in spaced(handshake(at // SECOND + number, source), MS, at + number * gap)]


def let_in(replay, records):
    return replay("ssh", records, HOSTS).verdicts[2::3]


@cases("source, gap", {"ipv4": (PEER, 2 * SECOND), "ipv6": (PEER6, 2 * SECOND),
                       "slow": (PEER, 5 * SECOND)})
def test_steady_guesser_gets_five_tries_and_then_none(replay, source, gap):
    count = HOUR // gap
    assert let_in(replay, tries(count, gap, source)) == "+" * 5 + "-" * (count - 5)


def test_login_every_ten_seconds_always_passes(replay):
    assert let_in(replay, tries(360, 10 * SECOND)) == "+" * 360


def test_ban_spares_open_sessions_and_others_and_ends_after_a_pause(replay):
    spared = [*[segment(ACK, sport=2000, dport=22)] * 3, *handshake(0, port=443),
              *handshake(0, OTHER)]
    records = tries(7, 10 * MS) + at_once(spared, SECOND) + tries(1, 0, at=32 * SECOND)
    assert let_in(replay, records) == "+++++--" + "+++" + "+"


def test_syns_forged_in_the_owners_name_do_not_shut_the_owner_out(replay):
    def forged(number, at):
        return at_once([*handshake(number)[:2], segment(ACK, sport=2000 + number, dport=22)], at)

    records = [record for number in range(20)
               for record in forged(number, max(number - 5, 0) * 25 * SECOND)]
    assert let_in(replay, records + tries(1, 0, at=351 * SECOND))[-1] == "+"
