"""The secret part of `notify` survives in the controller, and shows nowhere."""

from lab.redis import Redis
from lab.wait import wait_for

SECRET = "hunter2"
RULE = {"rate": "10/s"}


def url(path):
    return f"https://me:{SECRET}@127.0.0.1:1/{SECRET}/{path}?{SECRET}"


def printed(weir, *words, expect=0):
    done = weir.command(*words, expect=expect)
    return done.stdout + done.stderr


def test_a_reload_changes_the_url_and_no_output_has_it(weir):
    weir.start(RULE, notify=url("a"))
    assert weir.json("show")["notify"] == "https://127.0.0.1:1/<hidden>"
    weir.write_policy(RULE, notify=url("b"))
    output = printed(weir, "reload")
    assert "notify: another URL on the same host" in output
    output += printed(weir, "check", weir.policy_file) + printed(weir, "undo")
    output += printed(weir, "set", "r", f"notify={url('c')}", expect=None)
    for command in "show", "status":
        output += printed(weir, command) + printed(weir, command, "--json")
    assert SECRET not in output + weir.log


def test_a_restart_keeps_a_url_that_only_the_stored_state_has(weir, tmp_path):
    weir.start(RULE)
    on_disk = weir.policy_file.read_text()
    other = tmp_path / "other.yaml"
    weir.write_policy(RULE, notify=url("a")).rename(other)
    weir.policy_file.write_text(on_disk)
    weir.command("apply", other)
    weir.restart()
    assert weir.json("show")["notify"] == "https://127.0.0.1:1/<hidden>"
    assert "notify" not in printed(weir, "apply", other)
    assert SECRET not in weir.log


def test_redis_never_gets_the_url(lab, weir):
    redis = Redis(lab, config=["rdbcompression no"])
    weir.start({**RULE, "scope": "fleet"}, notify=url("a"), redis=redis.url)
    wait_for(lambda: weir.command("set", "r", "rate=7/s", "--fleet", expect=None).returncode == 0,
             "a change for the fleet")
    redis.command("SAVE")
    stored = (redis.folder / "dump.rdb").read_bytes()
    assert b"rate=7/s" in stored
    assert SECRET.encode() not in stored
