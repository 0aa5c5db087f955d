"""Bans from programs: each name's are its own, and they stay out of undo."""

import signal

import pytest

from lab.ban_socket import addresses
from lab.probe import NEIGHBOUR, SOURCE, SOURCE6, STRANGER, TEN, Probe
from lab.wait import wait_for

OPEN = {**TEN, "burst": 1000}


@pytest.fixture
def probe(link, weir):
    weir.start(OPEN)
    return Probe(link)


def owners(weir):
    return [(ban["prefix"], ban["by"]) for ban in weir.json("bans")["bans"]]


@pytest.mark.parametrize("name", [[], ["--by", "fail2ban"]])
def test_a_short_ban_leaves_a_lasting_one(weir, probe, name):
    weir.command("ban", SOURCE)
    said = weir.command("ban", SOURCE, NEIGHBOUR, "--for", "1s", *name).stdout
    assert ("stays for ever" in said) == (not name)
    wait_for(lambda: probe.through(NEIGHBOUR), "the short ban to end")
    weir.command("unban", SOURCE, "--by", "fail2ban")
    assert not probe.through(SOURCE)
    assert owners(weir) == [(SOURCE, None)] and weir.status()["bans"] == 1


def test_an_address_is_banned_while_any_name_holds_it(weir, probe):
    for name in "a", "b", "c":
        weir.command("ban", SOURCE, SOURCE6, "--by", name)
    assert "still banned" in weir.command("unban", SOURCE, "--by", "a").stdout
    weir.command("unban", "--by", "b", "--all")
    weir.reboot()
    assert not probe.through(SOURCE, SOURCE6)
    assert owners(weir) == [(SOURCE, "c"), (SOURCE6, "a"), (SOURCE6, "c")]
    assert [ban["prefix"] for ban in weir.json("bans", "--by", "a")["bans"]] == [SOURCE6]
    weir.command("unban", SOURCE6)
    weir.command("unban", SOURCE, "--by", "c")
    assert probe.through(SOURCE, SOURCE6) == [SOURCE, SOURCE6]


@pytest.mark.parametrize("name", [[], ["--by", "nginx"]])
def test_a_reason_is_shown_as_text(weir, probe, name):
    weir.command("ban", SOURCE, "--reason", 'a "bot"\x1b[2J\n', *name)
    weir.restart()
    for text in weir.command("bans").stdout, weir.command("explain", SOURCE).stdout, weir.log:
        assert 'a "bot"' in text and "\x1b" not in text and all(word in text for word in name[1:])


def test_undo_passes_over_named_bans(weir, probe):
    weir.command("set", "r", "burst=5")
    weir.command("ban", SOURCE, "--by", "program")
    assert "burst 5 -> 1000" in weir.command("undo").stdout
    assert not probe.through(SOURCE)


def test_undo_and_confirm_reach_bans_of_long_ago(weir, probe):
    weir.command("ban", SOURCE, STRANGER, "--for", "1h")
    for burst in 998, 999:
        weir.command("set", "r", f"burst={burst}")
    weir.command("unban", SOURCE)
    weir.restart()
    assert probe.through(SOURCE, STRANGER) == [SOURCE]
    weir.command("undo")
    weir.command("ban", STRANGER, NEIGHBOUR, "--confirm", "1s")
    weir.power_off()
    weir.run("-c", weir.policy_file)
    wait_for(lambda: NEIGHBOUR not in weir.banned(), "the ban to go back")
    assert [ban["expires_in"] > 3000 for ban in weir.banned().values()] == [True, True]
    assert probe.through(SOURCE, STRANGER, NEIGHBOUR) == [NEIGHBOUR]


def test_unban_of_a_network_names_the_bans_in_it(weir, probe):
    weir.command("ban", *addresses("10.9.0.1", 150), STRANGER)
    weir.command("ban", *addresses("10.9.1.1", 50), "--by", "program")
    said = weir.command("unban", "10.9.0.0/16").stdout
    assert "200 bans" in said and "10.9.0.1" in said and "--within 10.9.0.0/16" in said
    weir.command("unban", "--within", "10.9.0.0/16")
    assert owners(weir) == [(STRANGER, None)]
    assert probe.through("10.9.0.7", "10.9.1.7") == ["10.9.0.7", "10.9.1.7"]


@pytest.mark.parametrize("name", [[], ["--by", "feed"]])
def test_many_come_from_standard_input(weir, probe, name):
    many = addresses("10.64.0.0", 30_000, step=3)
    text = "\ufeffaddress\r\n" + "\r\n".join([*many, "10.9.0.255-10.9.2.0", "2001:db8:a::/47"])
    assert len(weir.command("ban", "-", *name, stdin=text).stdout.splitlines()) == 101
    weir.reboot()
    assert set(weir.banned()) == {*many, "10.9.0.255", "10.9.1.0/24", "10.9.2.0", "2001:db8:a::/47"}
    assert probe.through(many[-1], "10.64.0.1", "10.9.1.9", SOURCE6) == ["10.64.0.1"]
    assert ":2:" in weir.command("unban", "-", stdin=f"{many[0]}\n10.0.0.256\n", expect=1).stderr
    weir.command("unban", "-", *name, stdin=text)
    assert weir.status()["bans"] == 0 and probe.through(many[-1])


def test_guards_and_allows_hold_for_named_bans(weir, probe):
    weir.environment["SSH_CONNECTION"] = f"{SOURCE} 4000 198.18.0.1 22"
    for prefix, cause in ("10.1.0.0/16", "your own SSH session"), ("::/0", "all of IPv6"):
        assert cause in weir.command("ban", prefix, "--by", "x", expect=1).stderr
    weir.command("allow", SOURCE)
    weir.command("ban", "10.1.0.0/16", "::/0", "--by", "x", "--force")
    assert probe.through(SOURCE, NEIGHBOUR, SOURCE6) == [SOURCE]
    assert "your own SSH session" in weir.command("unallow", SOURCE, expect=1).stderr


def test_a_damaged_journal_loses_only_what_follows_the_damage(weir, probe):
    for source in SOURCE, NEIGHBOUR, STRANGER:
        weir.command("ban", source, "--by", "x")
    weir.stop(signal.SIGUSR2)
    journal = weir.state / "bans"
    data = bytearray(journal.read_bytes())
    data[-50] ^= 1
    journal.write_bytes(data)
    assert not weir.try_run("-c", weir.policy_file) and not probe.through(STRANGER)
    weir.run("-c", weir.policy_file, "--force")
    assert "bans is damaged" in weir.status()["degraded"][0]
    assert list(weir.banned()) == [SOURCE] and list(weir.state.glob("bans.aside-*"))


@pytest.mark.parametrize("words, cause", [
    (["ban", SOURCE, "--by", "a b"], "--by takes a name"),
    (["ban", SOURCE, "--by", "a", "--confirm", "1m"], "no --confirm"),
    (["unban", "--all"], "--all goes with --by"),
    (["unban"], "needs prefixes"),
    (["unban", "--within", "10.0.0.0/33"], "prefix length"),
])
def test_bad_requests_change_nothing(weir, probe, words, cause):
    done = weir.command(*words, expect=None)
    assert done.returncode and cause in done.stderr and not weir.banned()


def test_going_back_to_a_ban_that_has_ended_lifts_it(weir, probe):
    weir.command("ban", SOURCE, NEIGHBOUR, "--for", "1s")
    weir.command("ban", SOURCE)
    wait_for(lambda: probe.through(NEIGHBOUR), "the short bans to end")
    weir.command("undo")
    assert probe.through(SOURCE) and not weir.banned()
