"""Real Redis servers for a test: alone, behind Sentinel, or as a Cluster.

    redis = Redis(lab)                               # a private Unix socket, for any host
    redis = Redis(lab, link.client, "198.18.0.2")    # TCP, on an address of a lab host
    weir.start(rule, redis={"url": redis.url})
    redis.command("FLUSHALL")
"""

import contextlib
import ipaddress
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from .wait import wait_for

SLOTS = 16384

_ports = itertools.count(7000)


class RedisError(Exception):
    """An error reply."""


def _read_reply(file):
    line = file.readline()
    if not line:
        raise ConnectionResetError("Redis closed the connection")
    kind, rest = line[:1], line[1:-2].decode()
    if kind == b"-":
        raise RedisError(rest)
    if kind == b"+":
        return rest
    number = int(rest)
    if kind == b":":
        return number
    if number < 0:
        return None
    if kind == b"$":
        return file.read(number + 2)[:-2].decode(errors="surrogateescape")
    return [_read_reply(file) for _ in range(number)]


def _private_folder(lab):
    """pytest's own folders are too deep for the path of a socket."""
    folder = Path(tempfile.mkdtemp(prefix="weir-redis-"))
    lab.callback(shutil.rmtree, folder)
    return folder


class Authority:
    """A certificate authority. `file` is its certificate."""

    def __init__(self, lab):
        self.folder = _private_folder(lab)
        self.file, self.key = self._make("authority")

    def _make(self, name, *options):
        files = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                        "-out", files[0], "-keyout", files[1], *options],
                       check=True, capture_output=True)
        return files

    def issue(self, name):
        """(certificate, key) for a host name or an address."""
        try:
            subject = f"IP:{ipaddress.ip_address(name)}"
        except ValueError:
            subject = f"DNS:{name}"
        return self._make(name, "-CA", self.file, "-CAkey", self.key, "-addext",
                          f"subjectAltName={subject}", "-addext", "basicConstraints=CA:FALSE")


class Redis:
    """A running redis-server, which saves nothing unless told to.

    With `host`, it listens there on `address`. `tls` is an Authority, which certifies `tls_name`
    or else the address. `config` holds further lines of redis.conf. command() always goes through
    the Unix socket, so no limit or lost link is in its way.
    """

    def __init__(self, lab, host=None, address="127.0.0.1", *, password=None, tls=None,
                 tls_name=None, config=(), sentinel=False):
        self.host, self.address, self.password = host, address, password
        self.port = next(_ports) if host else 0
        self.folder = _private_folder(lab)
        self.socket = self.folder / "socket"
        self.process, self.instance, self.environment = None, self.folder.name, dict(os.environ)
        self.endpoint = f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"
        self.url = f"redis{'s' if tls else ''}://{self.endpoint}"
        if not host:
            self.url = f"unix://{self.socket}"

        lines = [f"dir {self.folder}", f"unixsocket {self.socket}", "logfile log",
                 f"bind {address}", f"port {0 if tls else self.port}", "protected-mode no"]
        if not sentinel:
            lines += ['save ""', "repl-diskless-sync-delay 0"]
        if password:
            lines.append(f'requirepass "{password}"')
        if tls:
            certificate, key = tls.issue(tls_name or address)
            lines += [f"tls-port {self.port}", f"tls-cert-file {certificate}",
                      f"tls-key-file {key}", f"tls-ca-cert-file {tls.file}", "tls-auth-clients no"]
        (self.folder / "redis.conf").write_text("\n".join([*lines, *config, ""]))
        self._argv = ["redis-server", self.folder / "redis.conf"] + ["--sentinel"] * sentinel
        lab.callback(self.kill)
        self.start()

    def start(self):
        argv = self.host.command(*self._argv) if self.host else self._argv
        self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, env=self.environment)
        wait_for(self._answers, "Redis to answer")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError, RedisError):
            return self.command("PING")

    def stop(self, signal_number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal_number)
            self.process.wait(timeout=30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self):
        """Comes back at the same address, with no data."""
        self.kill()
        self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def command(self, *words):
        """The reply, as str, int, None or a list of such. Raises RedisError."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as file:
            connection.settimeout(10)
            connection.connect(str(self.socket))
            for each in [("AUTH", self.password)] * bool(self.password) + [words]:
                parts = [word if isinstance(word, bytes) else str(word).encode() for word in each]
                connection.sendall(b"*%d\r\n" % len(parts) + b"".join(
                    b"$%d\r\n%s\r\n" % (len(part), part) for part in parts))
                reply = _read_reply(file)
        return reply

    def info(self, *command):
        """The fields of INFO, or of another command that answers like it."""
        lines = self.command(*command or ["INFO", "everything"]).splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def keys(self):
        return sorted(self.command("KEYS", "*"))

    def add_user(self, name, password, rules):
        """Adds an ACL user. `rules` is a line such as "~* +@all"."""
        self.command("ACL", "SETUSER", name, "on", f">{password}", *rules.split())

    def follow(self, master):
        """Becomes a replica, and waits until it has the master's data."""
        self.command("REPLICAOF", master.address, master.port)
        wait_for(lambda: self.info().get("master_link_status") == "up", "the replica to catch up")


class Sentinels:
    """A master, a replica and one Sentinel. `settings` is the `redis` of a policy."""

    NAME = "main"

    def __init__(self, lab, host, address="127.0.0.1", sentinel_password=None):
        self.master, self.replica = Redis(lab, host, address), Redis(lab, host, address)
        self.replica.follow(self.master)
        config = [f"sentinel monitor {self.NAME} {address} {self.master.port} 1",
                  f"sentinel down-after-milliseconds {self.NAME} 1000",
                  f"sentinel failover-timeout {self.NAME} 2000"]
        self.sentinel = Redis(lab, host, address, sentinel=True, password=sentinel_password,
                              config=config)
        self.settings = {"sentinels": [self.sentinel.endpoint], "master": self.NAME}

    def knows_replica(self):
        replicas = self.sentinel.command("SENTINEL", "REPLICAS", self.NAME)
        return any(dict(zip(each[::2], each[1::2]))["master-link-status"] == "ok"
                   for each in replicas)

    def fail_over(self, kill=False):
        """Promotes the replica, by killing the master or else by asking Sentinel."""
        wait_for(self.knows_replica, "Sentinel to know the replica", timeout_s=20)
        if kill:
            self.master.kill()
        else:
            self.sentinel.command("SENTINEL", "FAILOVER", self.NAME)
        wait_for(lambda: self.sentinel.command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.NAME)[1]
                 == str(self.replica.port), "Sentinel to name the new master", timeout_s=20)
        self.master, self.replica = self.replica, self.master


class Cluster:
    """Masters, of which the first starts with every slot."""

    def __init__(self, lab, host, address="127.0.0.1", size=2, **options):
        config = ["cluster-enabled yes"] + ["tls-cluster yes"] * ("tls" in options)
        self.nodes = [Redis(lab, host, address, config=config, **options) for _ in range(size)]
        self.nodes[0].command("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        for epoch, node in enumerate(self.nodes, 1):
            node.command("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        for node in self.nodes[1:]:
            node.command("CLUSTER", "MEET", address, self.nodes[0].port)
        for node in self.nodes:
            wait_for(lambda: node.info("CLUSTER", "INFO")["cluster_state"] == "ok",
                     "the cluster to form", timeout_s=20)

    def slot(self, prefix="weir"):
        return self.nodes[0].command("CLUSTER", "KEYSLOT", f"{{{prefix}}}")

    @contextlib.contextmanager
    def moving(self, slot, source, target):
        """Moves a slot. Within the block its keys have moved, and the source answers ASK."""
        source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, 1000):
            source.command("MIGRATE", target.address, target.port, "", 0, 5000, "REPLACE", "KEYS",
                           *keys)
        yield
        for node in target, source:
            node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
