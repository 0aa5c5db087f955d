"""`replay` runs the detector of adaptive caps. tests/bpf/test_adaptive.c scores it."""

import random

from lab.packets import UDP, ether, ip, pcap, udp

from .traffic import HOST, MS, at_once, policy, rule


def test_replay_finds_the_same_flood_each_time(replay):
    rng, records = random.Random(1), []
    for number in range(8000):
        ports = (rng.randrange(1024, 65536), 443) if number % 40 == 0 else (123, number)
        packet = ip(f"10.{rng.randrange(256)}.{rng.randrange(256)}.1", HOST, UDP,
                    udp(*ports, bytes(440)))
        records += at_once([ether(packet)], number * MS // 4)
    limits = policy(rule(per="total", rate="200/s", adaptive=True))
    first, second = replay(limits, records), replay(limits, records)
    assert first.verdicts == second.verdicts
    assert set(first.verdicts[4000::40]) == {"+"}
    assert "from port 123" in replay.run(limits, replay.save(pcap(records))).stdout
