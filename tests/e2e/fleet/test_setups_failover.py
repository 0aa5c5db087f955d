"""The master changes under load, and the limit holds."""

import contextlib

import pytest

from lab.fleet import TOTAL, Fleet
from lab.redis import Cluster, Redis, Sentinels
from lab.wait import wait_for

ADDRESS = "198.19.0.1"


@pytest.fixture
def fleet(lab, weir_binary):
    return Fleet(lab, None, 2)


@pytest.fixture
def hub(lab, fleet):
    """A host that every member reaches at ADDRESS."""
    hub = lab.host()
    hub.ip(f"address add {ADDRESS}/32 dev lo")
    for number, member in enumerate(fleet, 1):
        link = lab.link(member.link.server, hub, number=number)
        link.server.ip(f"route add {ADDRESS} via {link.client_ip[4]}")
    return hub


def all_answer(fleet):
    hosts = fleet[0].weir.json("status", "--fleet")["hosts"]
    return [host["state"] for host in hosts] == ["current"] * len(fleet)


@contextlib.contextmanager
def under_load(fleet, settings):
    """The first member has all the load before the block, and the second after it."""
    for member in fleet:
        member.redis = {"host-name": member.name, "expected-hosts": len(fleet), **settings}
    fleet.start(TOTAL)
    fleet.load(3000, 0)
    fleet.wait_for_rates(1000, 0)
    with fleet.held_to(1000, TOTAL["burst"]):
        yield
        fleet.load(0, 3000)
        fleet.wait_for_rates(0, 1000)
    wait_for(lambda: all_answer(fleet), "all hosts to answer `status --fleet`")


def wait_until_on(fleet, redis):
    for member in fleet:
        wait_for(lambda: (health := member.report["redis"])["up"] and health["server"] == redis.url,
                 f"{member.name} to use {redis.url}", timeout_s=20)


def test_a_demoted_master_is_left_for_the_next_url(lab, fleet, hub):
    old, new = Redis(lab, hub, ADDRESS), Redis(lab, hub, ADDRESS)
    new.follow(old)
    with under_load(fleet, {"url": [old.url, new.url]}):
        new.command("REPLICAOF", "NO", "ONE")
        old.command("REPLICAOF", new.address, new.port)
        wait_until_on(fleet, new)
    assert fleet[0].weir.logged("READONLY")


@pytest.mark.parametrize("kill", [False, True], ids=["old_master_takes_writes", "old_master_dies"])
def test_sentinel_fails_over(lab, fleet, hub, tmp_path, kill):
    group = Sentinels(lab, hub, ADDRESS, sentinel_password="watch")
    group.sentinel.add_user("weir", "ask", "+sentinel|get-master-addr-by-name")
    (tmp_path / "secret").write_text("ask\n")
    settings = {"sentinels": [f"{ADDRESS}:1", group.sentinel.endpoint], "master": group.NAME,
                "sentinel-user": "weir", "sentinel-password-file": str(tmp_path / "secret")}
    with under_load(fleet, settings):
        group.fail_over(kill)
        wait_until_on(fleet, group.master)
        assert kill or group.replica.command("ROLE")[0] == "master"


def test_the_slot_moves_to_another_node_of_a_cluster(lab, fleet, hub):
    cluster = Cluster(lab, hub, ADDRESS)
    source, target = cluster.nodes
    with under_load(fleet, {"url": target.url}):
        wait_until_on(fleet, source)
        with cluster.moving(cluster.slot(), source, target):
            wait_for(lambda: "cmdstat_eval" in target.info(), "a script to follow ASK")
        wait_until_on(fleet, target)


def test_a_learnt_node_takes_over_when_the_only_seed_dies(lab, fleet, hub):
    cluster = Cluster(lab, hub, ADDRESS)
    seed, heir = cluster.nodes
    heir.command("CLUSTER", "REPLICATE", seed.command("CLUSTER", "MYID"))
    wait_for(lambda: heir.port in [node[1] for node in seed.command("CLUSTER", "SLOTS")[0][2:]]
             or not seed.command("SET", "filler", "x"), "the replica to be listed", timeout_s=20)
    with under_load(fleet, {"url": seed.url}):
        seed.kill()
        heir.command("CLUSTER", "FAILOVER", "TAKEOVER")
        wait_until_on(fleet, heir)
