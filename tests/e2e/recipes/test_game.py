"""examples/game: queries apart from play, and a running game under a spoofed flood."""

import time

from lab.flood import SPOOFED
from lab.packets import UDP, ether, ip, udp
from lab.peers import EchoServer, drain, udp_socket
from lab.wait import Stopwatch, wait_for
from replay.traffic import HOST, OTHER, PEER, at_once, numbered_source

from .support import INFO_QUERY, start

PORT = 27015
MOVE = b"\x01\0\0\0move"
CAP = 400
TICK_S = 1 / 128


def sent(data, source=PEER, port=PORT):
    return ether(ip(source, HOST, UDP, udp(27005, port, data)))


def test_queries_are_limited_apart_from_play(replay):
    frames = [sent(INFO_QUERY)] * 1000 + [sent(MOVE)] * 128 + [sent(INFO_QUERY, OTHER)]
    assert replay("game", at_once(frames)).verdicts == "+" * 20 + "-" * 980 + "+" * 129


def test_player_has_an_allowance_on_each_server(replay):
    frames = [sent(MOVE)] * 700 + [sent(MOVE, port=PORT + 1)] * 700
    assert replay("game", at_once(frames)).verdicts == ("+" * 600 + "-" * 100) * 2


def test_spoofed_queries_leave_room_to_join_and_spare_other_servers(replay):
    flood = [sent(INFO_QUERY, numbered_source(number)) for number in range(3000)]
    spared = [sent(b"\xff\xff\xff\xffqconnect"), sent(MOVE), sent(INFO_QUERY, port=PORT + 1)]
    assert replay("game", at_once(flood + spared)).verdicts == "+" * 500 + "-" * 2500 + "+++"


def play(player, data, ticks):
    for _ in range(ticks):
        player.send(data)
        time.sleep(TICK_S)
    return ticks


def test_running_player_loses_under_1_percent_in_a_flood_of_50_times_the_cap(lab, weir, link):
    link.route_strangers()
    server = EchoServer(link.server, link.server_ip[4], PORT)
    start(weir, "game")
    weir.command("set", "server", f"rate={CAP}/s", f"burst={CAP // 5}")
    player = udp_socket(link.client, link.client_ip[4])
    player.connect(server.address)
    wait_for(lambda: play(player, b"warming up", 32) and weir.rule("server")["exempt"]["packets"],
             "the game to be ongoing")

    moves, watch = 0, Stopwatch()
    flood = lab.flooding(link, port=PORT, rate=50 * CAP, count=100 * CAP, **SPOOFED)
    lab.callback(flood.process.kill)
    while flood.process.poll() is None:
        moves += play(player, MOVE, 1)
    assert flood.wait() == 100 * CAP

    # Answers come in order, so that to a last word shows that all are in.
    answers = []
    wait_for(lambda: play(player, b"bye", 1) and (answers.extend(drain(player))
                                                  or b"bye" in answers), "the last answer")
    assert answers.count(MOVE) > 0.99 * moves
    forged = sum(sender != link.client_ip[4] for sender in server.senders)
    assert 0 < forged <= CAP // 5 + CAP * watch.seconds
