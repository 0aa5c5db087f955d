"""`undo RULE`: takes back one rule's last change, and leaves all that came since."""

from lab.probe import SOURCE, STRANGER, TEN
from lab.wait import wait_for

OTHER = {"name": "other", "proto": "tcp", "rate": "5/s"}


def test_each_kind_of_change_goes_back_after_later_changes_and_a_restart(weir):
    weir.start({**TEN, "overrides": {SOURCE: "5/s"}}, OTHER)
    before = weir.shown()["r"]
    for burst, change in enumerate([
        "set r burst=3",
        f"set r rate=0 --source {STRANGER}",
        f"set r rate=0 --source {SOURCE} --for 1h",
        f"unset r --source {SOURCE}",
        "unset r",
    ], start=20):
        weir.command(*change.split())
        weir.command("set", "other", f"burst={burst}")
        weir.restart()
        assert weir.json("undo", "r")["changes"], change
        shown = weir.shown()
        assert list(shown) == ["r", "other"] and shown["r"] == before, change
        assert shown["other"]["burst"] == burst and not weir.status()["timed_overrides"]
        assert "nothing to undo" in weir.command("undo", "r", expect=1).stderr


def test_one_rule_of_a_reload_goes_back_with_its_list(weir, probe, tmp_path):
    spared = tmp_path / "spared.txt"
    spared.write_text(SOURCE + "\n")
    weir.start({"proto": "udp", "rate": 0, "except_files": str(spared)}, OTHER)
    weir.write_policy({**OTHER, "rate": "6/s"}, {**OTHER, "name": "new"})
    weir.command("reload")
    spared.unlink()
    weir.command("ban", "192.0.2.1")
    weir.reboot()
    weir.command("undo", "r")
    weir.command("undo", "new")
    assert probe.through(SOURCE, STRANGER) == [SOURCE]
    assert list(weir.shown()) == ["r", "other"] and weir.shown()["other"]["rate"] == "6/s"
    weir.command("undo")
    assert "new" in weir.shown()


def test_undo_of_a_rule_can_wait_for_confirm(weir):
    weir.start(TEN)
    weir.command("set", "r", "burst=20")
    assert weir.json("undo", "r", "--confirm", "500ms")["changes"] == ["rule r: burst 20 -> 10"]
    wait_for(lambda: weir.shown()["r"]["burst"] == 20, "the undo to go back")
    weir.command("undo", "r")
    assert weir.shown()["r"]["burst"] == 10


def test_guard_holds(weir):
    weir.start({"name": "ssh", "proto": "tcp", "port": 22, "rate": 0})
    weir.command("set", "ssh", "rate=5/s")
    weir.environment["SSH_CONNECTION"] = f"{SOURCE} 40000 10.0.0.1 22"
    assert "--force" in weir.command("undo", "ssh", expect=1).stderr
    assert weir.shown()["ssh"]["rate"] == "5/s"
    assert weir.json("undo", "ssh", "--force")["changes"]
