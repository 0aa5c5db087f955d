"""packaging/fail2ban.conf.in, run by Debian's fail2ban."""

import sqlite3
import time

import pytest

from lab.banners import Fail2ban
from lab.probe import NEIGHBOUR, SOURCE, SOURCE6, STRANGER, TEN
from lab.wait import wait_for


@pytest.fixture
def start(lab, weir):
    """Starts weir, and a jail for each keyword, with its value as further settings."""
    def started(**jails):
        weir.start({**TEN, "burst": 1000})
        text = "".join(f"[{name}]\nenabled = true\nbanaction = weir\nfilter =\nmaxretry = 1\n"
                       "backend = polling\ndatepattern = ^{EPOCH}\nfindtime = 1h\n"
                       f"failregex = failed <F-ID>.+</F-ID>$\nlogpath = {lab.folder}/{name}.log\n"
                       f"{settings}\n" for name, settings in jails.items())
        for name in jails:
            (lab.folder / f"{name}.log").touch()
        fail2ban = Fail2ban(lab, weir, text)
        fail2ban.start()
        return fail2ban

    return started


def fail(lab, jail, *clients):
    with open(lab.folder / f"{jail}.log", "a") as log:
        log.writelines(f"{time.time():.0f} failed {client}\n" for client in clients)


def bans(weir, jail):
    """The seconds that are left of each of a jail's bans."""
    return {ban["prefix"]: ban["expires_in"]
            for ban in weir.json("bans", "--by", f"fail2ban/{jail}")["bans"]}


def wait_for_bans(weir, jail, *prefixes):
    wait_for(lambda: set(bans(weir, jail)) == set(prefixes), f"{jail} to ban {prefixes}", 30)
    return bans(weir, jail)


def stored(fail2ban, statement="select ip from bips"):
    with sqlite3.connect(fail2ban.folder / "database") as database:
        return database.execute(statement).fetchall()


def test_each_jail_holds_and_lifts_its_own_bans(lab, weir, probe, start):
    fail2ban = start(hour="bantime = 1h", ever="bantime = -1", ages="bantime = 20y")
    weir.command("ban", STRANGER)
    fail(lab, "hour", SOURCE, SOURCE6, STRANGER)
    fail(lab, "ever", SOURCE, NEIGHBOUR)
    fail(lab, "ages", STRANGER)
    assert 3400 < wait_for_bans(weir, "hour", SOURCE, SOURCE6, STRANGER)[SOURCE6] <= 3602
    assert wait_for_bans(weir, "ever", SOURCE, NEIGHBOUR)[SOURCE] is None
    assert wait_for_bans(weir, "ages", STRANGER)[STRANGER] is None
    assert not probe.through(SOURCE, SOURCE6, NEIGHBOUR)

    fail2ban.client("set", "ever", "unbanip", NEIGHBOUR)
    wait_for_bans(weir, "ever", SOURCE)
    fail2ban.client("stop", "hour")
    wait_for_bans(weir, "hour")
    assert probe.through(SOURCE, SOURCE6, NEIGHBOUR) == [SOURCE6, NEIGHBOUR]
    fail2ban.client("unban", "--all")
    assert [(ban["prefix"], ban["by"]) for ban in weir.json("bans")["bans"]] == [(STRANGER, None)]
    assert not fail2ban.logged("ERROR")


def test_a_start_after_a_crash_restores_what_fail2ban_knows(lab, weir, start):
    fail2ban = start(hour="bantime = 1h")
    fail2ban.client("set", "hour", "banip", SOURCE)
    wait_for(lambda: stored(fail2ban) and bans(weir, "hour"), "the ban to be stored")
    fail2ban.process.kill()
    fail2ban.process.wait()
    weir.command("ban", NEIGHBOUR, "--by", "fail2ban/hour")
    stored(fail2ban, "update bips set timeofban = timeofban - 1800")
    fail2ban.start()
    assert 1600 < wait_for_bans(weir, "hour", SOURCE)[SOURCE] <= 1802


def test_an_increment_prolongs_the_ban(lab, weir, start):
    # fail2ban puts off prolonging by 10 s, unless the increment is small.
    fail2ban = start(again="bantime = 1000\nbantime.increment = true\nbantime.maxtime = 1005")
    stored(fail2ban, "insert into bips (ip, jail, timeofban, bantime, bancount, data) "
           f"values ('{SOURCE}', 'again', {time.time() - 2000:.0f}, 1000, 1, '{{}}')")
    before = time.time()
    fail2ban.client("set", "again", "banip", SOURCE)
    wait_for(lambda: bans(weir, "again").get(SOURCE, 0) + time.time() > before + 1004.5
             and fail2ban.logged("Increase Ban"), "the longer ban", 30)
    assert bans(weir, "again")[SOURCE] <= 1007


def test_a_ban_waits_for_a_controller_that_restarts(lab, weir, start):
    fail2ban = start(hour="bantime = 1h")
    weir.stop()
    fail(lab, "hour", SOURCE)
    wait_for(lambda: fail2ban.logged("Invariant check failed"), "the action to miss weir", 30)
    weir.run("-c", weir.policy_file)
    assert SOURCE in wait_for_bans(weir, "hour", SOURCE)


def test_text_from_a_log_is_never_code_or_an_option(lab, weir, start):
    fail2ban = start(hour="bantime = 1h")
    # No slashes: fail2ban would take those for a prefix length, and never call the action.
    texts = ["$(touch mark)", '"; touch mark; "', "`touch mark`", "--force", "-"]
    fail(lab, "hour", *texts, SOURCE)
    wait_for_bans(weir, "hour", SOURCE)
    assert fail2ban.logged("Failed to execute ban") == len(texts)
    assert fail2ban.logged('weir: "$(touch mark)"') and not (fail2ban.folder / "mark").exists()
