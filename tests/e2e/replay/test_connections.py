"""What takes, keeps and frees the places of `algorithm: connections`."""

import random

import pytest

from lab.packets import ACK, FIN, RST, SYN, ether, ip

from .conversation import over_tcp
from .traffic import HOST, HOSTS, MIDNIGHT, MS, OTHER, PEER, SECOND, US, numbered_source, policy

OURS, THEIRS = 7000, 0xFFFFFFFE  # the first sequence numbers
SYN_PLACE_NS, IDLE_NS = 5 * SECOND, 60 * SECOND
LATEST_IDLE_NS = IDLE_NS * 5 // 4 + MS


def connections(limit, **keys):
    return {"name": "r", "algorithm": "connections", "limit": limit, "idle-timeout": "1min", **keys}


class Script:
    """Segments with the verdicts that they should get."""

    def __init__(self, host=HOST, peer=PEER):
        self.host, self.peer = host, peer
        self.time_ns, self.records, self.wanted = MIDNIGHT, [], []
        self.next_port, self.case = 4000, None

    def each(self, table):
        """Gives each case of a table a peer of its own. One replay is quicker than many."""
        for number, (self.case, value) in enumerate(table.items(), 1):
            self.peer = numbered_source(number)
            yield value

    def wait(self, time_ns):
        self.time_ns += time_ns

    def add(self, packet, verdict):
        self.wait(US)
        self.records.append((self.time_ns, ether(packet)))
        self.wanted.append((self.case, len(self.records), verdict))

    def call(self, peer=None, outbound=False):
        self.next_port += 1
        return Call(self, peer or self.peer, self.next_port, outbound)

    def room(self, places, **where):
        """Exactly so many more connections can open. They do, and close again."""
        calls = [self.call(**where).open() for _ in range(places)]
        self.call(**where).syn("-")
        for call in calls:
            call.sent(RST)

    def check(self, replay, *rules):
        got = replay(policy(*rules), self.records, HOSTS).verdicts
        assert [step for step, verdict in zip(self.wanted, got) if step[-1] != verdict] == []


class Call:
    """One connection, to port 443. `off` makes a number wrong, and the packet a forgery."""

    def __init__(self, script, peer, port, outbound):
        self.script, self.peer = script, peer
        self.ports = (port + 40000, 443) if outbound else (443, port)
        self.opener, self.answerer = (self.sent, self.came) if outbound else (self.came, self.sent)
        self.numbers = [OURS, THEIRS]

    def _segment(self, side, flags, verdict="+", data=b"", off=0, ack_off=0):
        order = -1 if side else 1
        seq, ack = self.numbers[::order]
        message = over_tcp(*self.ports[::order], flags, data=data, seq=(seq + off) % 2**32,
                           ack=(ack + ack_off) % 2**32)
        self.script.add(ip(*(self.script.host, self.peer)[::order], *message), verdict)
        if verdict == "+" and not off and not ack_off:
            self.numbers[side] += len(data) + bool(flags & (SYN | FIN))
        return self

    def sent(self, *arguments, **fields):
        return self._segment(0, *arguments, **fields)

    def came(self, *arguments, **fields):
        return self._segment(1, *arguments, **fields)

    def syn(self, verdict="+", start=(OURS, THEIRS)):
        self.numbers = list(start)
        return self.opener(SYN, verdict)

    def half_open(self, **fields):
        return self.syn(**fields).answerer(SYN | ACK)

    def open(self, **fields):
        return self.half_open(**fields).opener(ACK)


@pytest.fixture
def script():
    return Script()


def test_each_source_has_its_limit_and_open_connections_go_on(replay, link):
    script = Script(link.host, link.peer)
    calls = [script.call().open() for _ in range(20)]
    script.room(0)
    script.room(20, peer=link.stranger)
    for call in calls:
        call.came(ACK, data=b"ask").sent(ACK, data=b"answer")
    script.wait(2 * SYN_PLACE_NS)
    script.room(0)
    script.check(replay, connections(20))


def test_own_retransmitted_syn_takes_no_second_place(replay, script):
    call = script.call(outbound=True)
    for _ in range(4):
        call.syn()
        script.room(1, outbound=True)
        script.wait(2 * SECOND)
    call.open()
    script.room(1, outbound=True)
    script.check(replay, connections(2, direction="out"))


ENDINGS = {
    "their_fin": (lambda call: call.came(FIN | ACK).sent(ACK), False),
    "their_fin_and_ours": (lambda call: call.came(FIN | ACK, data=b"d").sent(FIN | ACK), True),
    "their_fin_and_their_rst": (lambda call: call.came(FIN | ACK, data=b"d").came(RST), True),
    "their_rst": (lambda call: call.came(RST), True),
    "their_rst_after_a_lost_packet": (
        lambda call: call.sent(ACK, ack_off=500).came(RST, off=500), True),
    "our_fin": (lambda call: call.sent(FIN | ACK).came(ACK, data=b"x").sent(ACK), True),
    "our_rst": (lambda call: call.sent(RST), True),
    "both_fins_twice": (lambda call: call.came(FIN | ACK).sent(FIN | ACK).came(FIN | ACK, off=-1)
                        .sent(FIN | ACK, off=-1).came(ACK), True),
    "forged_fins": (lambda call: [call.came(FIN | ACK, off=off) for off in (-1, 1, 9999)], False),
    "forged_rsts": (lambda call: [call.came(RST, off=off) for off in (-1, 1, 9999)], False),
    "a_forged_syn_and_its_rst": (lambda call: call.came(SYN, off=99).came(RST, off=100), False),
    "forged_data_and_its_fin": (
        lambda call: call.came(ACK, data=b"x", off=99).came(FIN | ACK, off=100), False),
    "a_rst_that_the_host_ignores": (lambda call: call.came(RST).sent(ACK), False),
    "an_answer_after_their_fin": (lambda call: call.came(FIN | ACK).sent(ACK, data=b"x"), False),
}


@pytest.mark.parametrize("outbound", [False, True], ids=["in", "out"])
def test_what_frees_a_place(replay, script, outbound):
    for ending, freed in script.each(ENDINGS):
        script.call(outbound=outbound).open()
        ending(script.call(outbound=outbound).open().sent(ACK, data=b"hello"))
        script.room(int(freed), outbound=outbound)
        script.wait(SYN_PLACE_NS)
        script.room(int(freed), outbound=outbound)
    script.check(replay, connections(2, direction="out" if outbound else "in"))


def test_only_what_the_host_sends_keeps_a_place_from_its_idle_timeout(replay, script):
    idle, busy = script.call().open(), script.call().open()
    for wait_ns, room in (IDLE_NS - MS, 0), (LATEST_IDLE_NS - IDLE_NS + MS, 1):
        script.wait(wait_ns)
        script.room(room)
        busy.sent(ACK)
        idle.came(ACK, off=77)
    idle.came(ACK, data=b"again").sent(ACK)
    script.room(0)
    script.check(replay, connections(2))


PASTS = {
    "new_ports": lambda call: None,
    "ports_that_we_closed": lambda call: call.open().sent(FIN | ACK),
    "ports_that_they_reset": lambda call: call.open().came(RST),
    "ports_that_went_idle": lambda call: call.open().script.wait(LATEST_IDLE_NS),
}


def test_forged_syns_hold_no_place(replay, script):
    for before in script.each(PASTS):
        call = script.call()
        before(call)
        call.half_open(start=(123456, 654321)).came(ACK, ack_off=5).came(SYN, off=-9).sent(ACK)
        script.room(1)
        script.wait(SYN_PLACE_NS)
        script.room(1)
    script.check(replay, connections(1))


LAPSES = {
    "at_once": lambda call: None,
    "by_time": lambda call: call.script.wait(SYN_PLACE_NS),
    "by_a_rst_that_the_host_ignores": lambda call: call.came(RST),
    "by_the_rst_that_a_wrong_ack_draws": lambda call: call.came(ACK, ack_off=5).sent(RST, off=5),
}


def test_handshakes_that_began_with_room_cannot_exceed_the_limit(replay, script):
    for lapse in script.each(LAPSES):
        calls = [script.call() for _ in range(5)]
        for call in calls:
            lapse(call.half_open())
        for call, verdict in zip(calls, "++---"):
            call.came(ACK, verdict)
        script.wait(SYN_PLACE_NS)
        calls[2].came(ACK, "-", data=b"x")
        calls[0].came(RST)
        calls[2].came(ACK, data=b"x")
        script.room(0)
    script.check(replay, connections(2))


@pytest.mark.parametrize("outbound", [False, True], ids=["in", "out"])
def test_a_closed_port_frees_the_place_at_once(replay, script, outbound):
    script.call(outbound=outbound).syn().answerer(RST | ACK)
    script.call(outbound=outbound).syn().came(RST | ACK, off=9, ack_off=9)
    script.room(int(not outbound), outbound=outbound)
    script.check(replay, connections(1, direction="out" if outbound else "in"))


@pytest.mark.parametrize("outbound", [False, True], ids=["in", "out"])
def test_only_connections_in_the_rules_direction_count(replay, script, outbound):
    for _ in range(3):
        script.call(outbound=not outbound).open().sent(ACK, data=b"x").came(ACK, data=b"y")
    script.call(outbound=outbound).open()
    script.wait(SYN_PLACE_NS)
    script.room(1, outbound=outbound)
    script.check(replay, connections(2, direction="out" if outbound else "in"))


def test_a_connection_from_before_is_counted_once_the_host_sends(replay, script):
    for _ in range(3):
        script.call().came(ACK, data=b"ask").sent(ACK, data=b"answer")
    script.room(0)
    script.check(replay, connections(2))


def test_spoofed_syns_free_no_place_and_shut_out_no_newcomer(replay, script):
    script.call().open()
    for number in range(12000):
        Call(script, numbered_source(number), 4000, False).syn()
    script.room(1)
    script.room(2, peer=OTHER)
    script.check(replay, connections(2, **{"max-sources": 1024}))


@pytest.mark.parametrize("seed", range(2))
def test_random_calls_agree_with_a_count_of_the_open_ones(replay, script, seed):
    rng = random.Random(seed)
    total, usual, special = rng.randint(8, 14), rng.randint(1, 4), rng.randint(5, 7)
    limits = {PEER: usual, "198.51.100.8": usual, OTHER: special, "10.0.0.1": 1, "10.0.0.2": total}
    calls = []
    for _ in range(600):
        peer, choice = rng.choice(list(limits)), rng.random()
        if choice < 0.55:
            if len(calls) < total and sum(call.peer == peer for call in calls) < limits[peer]:
                calls.append(script.call(peer).open())
            else:
                script.call(peer).syn("-")
        elif choice < 0.85 and calls:
            call = calls.pop(rng.randrange(len(calls)))
            send, flags = rng.choice([(call.came, RST), (call.sent, RST), (call.sent, FIN | ACK)])
            send(flags)
        elif choice < 0.98:
            script.wait(rng.randrange(IDLE_NS // 2))
            for call in calls:
                call.came(RST, off=rng.randint(1, 999)).came(ACK, data=b"x").sent(ACK, data=b"y")
        else:
            script.wait(LATEST_IDLE_NS)
            calls.clear()
    overrides = {OTHER: {"limit": special}, "10.0.0.1": {"limit": 1}, "10.0.0.2": "unlimited"}
    script.check(replay, connections(usual, overrides=overrides),
                 connections(total, name="all", per="total"))
