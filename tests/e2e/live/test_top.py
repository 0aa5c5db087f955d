"""`weir top`: its estimates, the rule that it offers, and its screen in a real terminal."""

import json
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab.flood import SPOOFED
from lab.packets import UDP, ether, ip, udp
from lab.probe import NEIGHBOUR, PORT, SOURCE, TEN
from lab.terminal import Terminal
from lab.wait import wait_for

ALL = {"name": "all", "per": "total", "rate": "1/hour"}
COLOUR = re.compile(r"\x1b\[(\d+;)*3[0-8]")


def snapshot_during(weir, action, duration="1500ms"):
    """The snapshot of a time in which action() ran."""
    with subprocess.Popen(weir.argv("top", "--for", duration, "--json"),
                          stdout=subprocess.PIPE) as top:
        wait_for(lambda: "nanosleep" in Path(f"/proc/{top.pid}/wchan").read_text(), "top to wait")
        action()
        return json.load(top.stdout)


def test_ten_heavy_senders_are_found_in_a_spoofed_flood(lab, link, weir):
    heavy = {f"198.18.50.{number}" for number in range(10)}
    weir.start({**ALL, "name": "heavy", "from": "198.18.50.0/24"}, {**ALL, "from": "10.0.0.0/8"})
    with lab.flooding(link, rate=350_000, **SPOOFED), \
            lab.flooding(link, rate=150_000, sources=10, **{"from": "198.18.50.0"}):
        top = weir.json("top", "--for", "3s")
    exact = {rule["name"]: rule["pps"] for rule in top["rules"]}
    assert {row["source"] for row in top["sources"]} == heavy
    for row in top["sources"]:
        assert row["pps"] == pytest.approx(exact["heavy"] / 10, rel=0.1)
        assert row["cause"] == "heavy"
    assert top["total"]["pps"] == pytest.approx(sum(exact.values()), rel=0.05)


def test_flood_that_starts_and_stops_is_counted_and_a_bystander_gets_none_of_it(lab, link, weir,
                                                                                probe):
    def traffic():
        lab.flood(link, count=100_000)
        for _ in range(20):
            time.sleep(0.012)  # a jiffy or more, so that the core is seen to be quiet
            probe.through(SOURCE)

    weir.start({**ALL, "port": 9})
    top = snapshot_during(weir, traffic, "2s")
    counted = {row["source"]: row["pps"] * top["sampled_seconds"] for row in top["sources"]}
    exact = top["rules"][0]["pps"] * top["seconds"]
    assert counted[link.client_ip[4]] == pytest.approx(exact, rel=0.05)
    assert top["total"]["passed_pps"] * top["sampled_seconds"] < 60 + 0.002 * exact


def test_light_traffic_is_counted_exactly_and_ipv6_by_its_64(link, weir, probe):
    frames = [ether(ip(f"2001:db8:a::{number:x}", link.server_ip[6], UDP, udp(4000, PORT)))
              for number in range(30)]
    weir.start(TEN)
    top = snapshot_during(weir, lambda: probe.deliver(frames), "700ms")
    first = top["sources"][0]
    assert (first["source"], first["cause"]) == ("2001:db8:a::/64", "r")
    counts = [round(first[key] * top["sampled_seconds"]) for key in ("passed_pps", "limited_pps")]
    assert counts == [10, 20]
    assert [top[ranking][0][key] for ranking, key in
            [("ports", "port"), ("source_ports", "source_port"), ("lengths", "length")]
            ] == [PORT, 4000, 48]


def test_line_is_offered_only_in_an_incident_and_caps_a_spoofed_flood(lab, link, weir):
    weir.start(TEN)
    with lab.flooding(link, proto="syn", port=443, **SPOOFED):
        assert weir.json("top", "--for", "500ms")["offer"] is None
        weir.command("add", "watch", "per=total", "rate=1000/s", "action=count")
        wait_for(lambda: weir.status()["incidents"], "an incident")
        text = weir.command("top", "--for", "500ms").stdout
        assert "\x1b" not in text and re.search(r"tcp syn +\d+% +tcp 443", text)
        weir.command(*shlex.split(re.search(r"to cap it: weir (add .*)", text)[1]))
        wait_for(lambda: weir.counts("cap-syn-443")[1], "the new rule to limit the flood")


def test_sources_can_be_ranked_by_new_connections(lab, link, weir):
    weir.start(TEN)
    with lab.flooding(link, rate=3000, **{"from": SOURCE}), \
            lab.flooding(link, rate=300, proto="syn", **{"from": NEIGHBOUR}):
        terminal = Terminal(lab, weir.argv("top"))
        terminal.shows(f">{SOURCE}", NEIGHBOUR)
        terminal.press("s", "s", "s", "s")
        terminal.shows("sort: new", "NEW/s", f">{NEIGHBOUR}")
        rows = {row["source"]: row for row in weir.json("top", "--for", "500ms")["sources"]}
    assert rows[SOURCE]["syn_pps"] == 0 < rows[NEIGHBOUR]["syn_pps"] == rows[NEIGHBOUR]["pps"]


def test_keys_sort_filter_and_ban_after_asking(lab, link, weir):
    weir.start({"from": SOURCE, "rate": "1/hour"})
    with lab.flooding(link, rate=3000, **{"from": SOURCE}), \
            lab.flooding(link, rate=300, **{"from": NEIGHBOUR}):
        terminal = Terminal(lab, weir.argv("top"), SSH_CONNECTION=f"{NEIGHBOUR} 4000 10.9.9.9 22")
        terminal.shows(f">{SOURCE}", NEIGHBOUR, "udp 9", "to cap it", "▇")
        assert COLOUR.search(terminal.screen(styled=True))
        terminal.press("s", "s")
        terminal.shows("sort: passed", f">{NEIGHBOUR}")
        terminal.press("s", "s", "s", "Down", "b", "y")
        terminal.shows("not banned", "your own SSH session")
        terminal.press("Up", "b")
        terminal.shows(f"ban {SOURCE} for 10m?")
        terminal.press("n", "/", "0.7", "Enter")
        terminal.shows("filter: 0.7", f">{SOURCE}", without=[NEIGHBOUR])
        assert not weir.banned()
        terminal.press("b", "y")
        terminal.shows("1 ban\n")
        assert list(weir.banned()) == [SOURCE]
    terminal.press("?")
    terminal.shows("this help")
    terminal.press("q")
    terminal.shows("restored, status 0", without=["RULE"])


def test_screen_follows_resizes_and_a_restart_without_colour(lab, weir):
    weir.start(*({**TEN, "name": f"rule-{number}"} for number in range(12)))
    terminal = Terminal(lab, weir.argv("top"), NO_COLOR=1)
    assert "q quit" in terminal.shows("RULE (5 of 12)", "LENGTH", "q quit")[23]
    assert not COLOUR.search(terminal.screen(styled=True))
    terminal.resize(8, 3)
    terminal.shows(without=["RULE (5"])
    terminal.resize(120, 45)
    assert "q quit" in terminal.shows("rule-11", "1/hour", "q quit")[44]
    weir.stop(signal.SIGKILL)
    terminal.shows("waiting: ")
    weir.start({**TEN, "name": "afterwards"})
    terminal.shows("afterwards", without=["waiting: "])
    terminal.press("C-c")
    terminal.shows("restored, status 0")


@pytest.mark.parametrize("words, status, message", [
    (["top"], 1, "no controller is running"),
    (["top", "--for", "soon"], 2, "--for"),
    (["top", "--for", "1ms"], 2, "from 100ms"),
])
def test_refusal_names_its_cause(weir, words, status, message):
    assert message in weir.command(*words, expect=status).stderr
