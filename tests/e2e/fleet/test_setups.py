"""The ways to reach a Redis, and what a controller says when it cannot."""

import re
import select
import socket

import pytest

from lab.fleet import TOTAL, Fleet
from lab.redis import Authority, Cluster, Redis
from lab.wait import wait_for

SECRET = "hunter2 {#:@}"
NAME = "redis.weir.test"


@pytest.fixture
def member(lab, weir_binary):
    """A host with no Redis yet."""
    return Fleet(lab, None, 1)[0]


@pytest.fixture
def serve(lab, member):
    """Starts a Redis at the other end of the member's link, and names it in the policy."""
    def start(family=4, **options):
        redis = Redis(lab, member.link.client, member.link.client_ip[family], **options)
        member.redis["url"] = redis.url
        return redis
    return start


@pytest.fixture
def password_file(tmp_path):
    path = tmp_path / "redis.secret"
    path.write_text(f"\ufeff{SECRET}\r\n")
    return path


def join(member):
    member.start(TOTAL)
    member.wait_until("leased")
    assert member.report["redis"]["up"] and not member.degraded


def fail_to_join(member, reason):
    member.weir.spawn("-c", member.write_policy(TOTAL))
    wait_for(lambda: member.weir.logged(reason), f"the log to say: {reason}")
    wait_for(lambda: member.weir.socket.exists(), "the control socket")
    wait_for(lambda: reason in member.report["redis"]["failure"], f"status to say: {reason}")
    assert not member.report["redis"]["up"] and member.degraded


def assert_no_secret(weir):
    texts = [weir.log] + [weir.command(*words, expect=None).stdout for words in (
        ["status"], ["status", "--json"], ["show"], ["show", "--json"])]
    texts += [path.read_text(errors="replace") for path in weir.state.rglob("*") if path.is_file()]
    assert not [text for text in texts if "hunter2" in text]


def give_resolver(member, folder, hosts="", family=None):
    """Gives weir an /etc/hosts of its own, and a name server: the returned socket.

    With `family` that is at the other end of the link, and else on loopback.
    """
    link = member.link
    host, address = (link.client, link.client_ip[family]) if family else (link.server, "127.0.0.1")
    (folder / "hosts").write_text(hosts)
    (folder / "resolv.conf").write_text(f"nameserver {address}\n")
    script = ('for name in hosts resolv.conf; do mount --bind "$0/$name" "/etc/$name" || exit; '
              'done; exec "$@"')
    plain = member.weir.argv
    member.weir.argv = lambda *words: (
        ["unshare", "--mount", "sh", "-c", script, folder] * (words[0] == "run") + plain(*words))
    server = host.socket(socket.AF_INET6 if family == 6 else socket.AF_INET, socket.SOCK_DGRAM)
    server.bind((address, 53))
    return server


def test_tcp_reaches_redis_through_a_rule_that_refuses_everything(member, serve, family):
    redis = serve(family)
    member.start(TOTAL, {"name": "wall", "scope": "host", "proto": "tcp", "port": "0-65535",
                         "rate": 0, "exempt": []})
    member.wait_until("leased")
    assert member.report["redis"]["server"] == redis.url
    assert all(key.startswith("{weir}:") for key in redis.keys()) and redis.keys()


def test_a_url_can_be_an_argument(member, serve):
    member.weir.run("eth0", "rate=9/s", "per=total", "scope=fleet", f"redis={serve().url}")
    member.wait_until("leased")


def test_a_password_can_come_from_the_environment(member, serve):
    serve(password=SECRET)
    member.weir.environment["REDIS_PASSWORD"] = SECRET
    member.redis["password-env"] = "REDIS_PASSWORD"
    join(member)
    assert_no_secret(member.weir)


def test_a_wrong_password_is_logged_once_and_mended_by_its_file(member, serve, password_file):
    redis = serve(password=SECRET + "2")
    member.redis["password-file"] = str(password_file)
    fail_to_join(member, "refused the password")
    wait_for(lambda: int(redis.info()["errorstat_WRONGPASS"].split("=")[1]) >= 3, "more tries")
    assert len(member.weir.logged("Redis: redis://", "refused the password")) == 1
    assert_no_secret(member.weir)
    password_file.write_text(SECRET + "2")
    member.wait_until("leased")


def test_a_missing_password_is_named(member, serve):
    serve(password=SECRET)
    fail_to_join(member, "needs a password")


def test_the_documented_acl_is_enough_and_no_more(member, serve, password_file, source_tree):
    manual = (source_tree / "docs/redis.md").read_text()
    rules = re.search(r"ACL SETUSER weir on >PASSWORD ([^`]*)", manual)[1]
    scripts = "".join(path.read_text() for path in source_tree.glob("user/fleet/lua/*.lua"))
    called = {name.lower() for name in re.findall(r"call\(['\"](\w+)", scripts)}
    assert set(re.findall(r"\+(\w+)", rules)) == called | {"eval", "evalsha", "del"}

    redis = serve(password="another")
    redis.add_user("weir", SECRET, rules)
    member.redis.update({"user": "weir", "password-file": str(password_file)})
    member.start(TOTAL, {"name": "each", "rate": "100/s"},
                 {"name": "quota", "per": "total", "algorithm": "fixed-window", "rate": "1M/day"})
    member.load(3000)
    member.wait_until("leased")
    member.weir.command("ban", "192.0.2.1", "--fleet")
    assert member.weir.json("status", "--fleet")["hosts"][0]["state"] == "current"
    member.wait_for_syncs(10)
    assert member.report["redis"]["errors"] == 0
    assert {entry[entry.index("object") + 1] for entry in redis.command("ACL", "LOG")} == {
        "cluster|slots"}


def test_prefixes_and_databases_keep_fleets_apart(lab, make_fleet, redis):
    fleet = make_fleet(3)
    fleet[1].redis["prefix"] = "other"
    fleet[2].redis["url"] += "?db=5"
    fleet.launch(TOTAL)
    for member in fleet:
        member.wait_until("leased")
    for member in fleet:
        member.wait_for_syncs()
        assert member.report["hosts"] == 1
    assert {key.split(":")[0] for key in redis.keys()} == {"{weir}", "{other}"}
    assert "db5" in redis.info()


@pytest.mark.unsanitized("memory use says nothing")
def test_tls_with_a_client_certificate_leaves_the_controller_small(lab, member, serve):
    authority = Authority(lab)
    serve(tls=authority, config=["tls-auth-clients yes"])
    certificate, key = authority.issue("client")
    member.redis.update({"ca-file": str(authority.file), "cert-file": str(certificate),
                         "key-file": str(key)})
    join(member)
    with open(f"/proc/{member.weir.process.pid}/status") as status:
        assert int(re.search(r"VmRSS:\s*(\d+)", status.read())[1]) < 20 << 10


@pytest.mark.parametrize("trusted, options, reason", [
    (False, {}, "its certificate is refused"),
    (True, {"tls_name": "192.0.2.1"}, "IP address mismatch"),
    (True, {"config": ["tls-auth-clients yes"]}, "certificate required"),
], ids=["unknown_authority", "other_address", "no_client_certificate"])
def test_a_bad_certificate_is_named(lab, member, serve, password_file, trusted, options, reason):
    authority = Authority(lab)
    serve(tls=authority, password=SECRET, **options)
    member.redis["password-file"] = str(password_file)
    if trusted:
        member.redis["ca-file"] = str(authority.file)
    fail_to_join(member, reason)
    assert_no_secret(member.weir)


def test_verify_false_accepts_any_certificate(lab, member, serve):
    serve(tls=Authority(lab), tls_name="elsewhere.test")
    member.redis["verify"] = False
    join(member)


@pytest.mark.parametrize("certified", [NAME, "elsewhere.test"])
def test_each_address_of_a_name_is_tried_and_the_name_verified(lab, member, serve, tmp_path,
                                                               certified):
    authority = Authority(lab)
    redis = serve(tls=authority, tls_name=certified)
    give_resolver(member, tmp_path, f"127.0.0.1 {NAME}\n{redis.address} {NAME}\n")
    member.redis.update({"url": f"rediss://{NAME}:{redis.port}", "ca-file": str(authority.file)})
    if certified == NAME:
        join(member)
    else:
        fail_to_join(member, "hostname mismatch")


def test_cluster_that_announces_addresses_is_verified_by_the_name_in_url(lab, member, tmp_path):
    authority, link = Authority(lab), member.link
    holder, seed = Cluster(lab, link.client, link.client_ip[4], tls=authority, tls_name=NAME).nodes
    give_resolver(member, tmp_path, f"{seed.address} {NAME}\n")
    member.redis.update({"url": f"rediss://{NAME}:{seed.port}", "ca-file": str(authority.file)})
    join(member)
    assert holder.keys()


def answer_queries(server, address):
    """Answers A queries with `address`, and others with nothing. With no address, NXDOMAIN."""
    while select.select([server], [], [], 0)[0]:
        query, peer = server.recvfrom(512)
        found = bool(address) and query[-4:-2] == b"\0\1"
        header = query[:2] + bytes([0x81, 0x80 if address else 0x83, 0, 1, 0, found, 0, 0, 0, 0])
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(address) if found else b""
        server.sendto(header + query[12:] + record, peer)


def test_name_is_looked_up_through_rules_that_refuse_all(member, serve, tmp_path, family):
    redis = serve()
    server = give_resolver(member, tmp_path, family=family)
    member.redis["url"] = f"redis://{NAME}:{redis.port}"
    wall = {"scope": "host", "port": "0-65535", "rate": 0, "exempt": []}
    member.start(TOTAL, {**wall, "name": "in"}, {**wall, "name": "out", "direction": "out"})
    wait_for(lambda: answer_queries(server, redis.address) or member.report["redis"]["up"],
             "the name to be found")


def test_commands_answer_while_dns_does_not(member, serve, tmp_path):
    redis = serve()
    server = give_resolver(member, tmp_path)
    member.redis["url"] = f"redis://{NAME}:{redis.port}"
    member.weir.spawn("-c", member.write_policy(TOTAL))
    server.recv(512, socket.MSG_PEEK)
    wait_for(lambda: member.answers, "the controller to answer")
    assert not member.report["redis"]["up"]

    for address, done in ((None, lambda: member.weir.logged("cannot resolve the name")),
                          (redis.address, lambda: member.report["redis"]["up"])):
        wait_for(lambda: answer_queries(server, address) or done(), f"the answer {address} to tell")
