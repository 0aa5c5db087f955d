"""One instance of weir on a test host: its controller, its commands and its counters."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from .wait import wait_for

# The `mode` and the environment that select each way to attach.
MODES = {
    "native": ("native", {}),
    "generic": ("generic", {}),
    "tc": ("tc", {}),
    "clsact": ("tc", {"WEIR_TC_HOOK": "clsact"}),
}


class Weir:
    def __init__(self, binary, host, instance, folder):
        self.binary, self.host, self.instance = binary, host, instance
        self.policy_file = folder / f"{instance}.yaml"
        self.log_file = folder / f"{instance}.log"
        self.socket = Path("/run/weir", instance, "control")
        self.ban_socket = Path("/run/weir", f"{instance}.bans")
        self.pins = Path("/sys/fs/bpf/weir", instance)
        self.state = Path("/var/lib/weir", instance)
        self.environment = dict(os.environ)
        self.process = None

    def argv(self, *words):
        return self.host.command(self.binary, "--instance", self.instance, *words)

    def command(self, *words, expect=0, stdin=None):
        """Runs a command to its end, and checks its exit status unless `expect` is None."""
        done = subprocess.run(self.argv(*words), capture_output=True, text=True, timeout=60,
                              env=self.environment, input=stdin)
        assert expect in (None, done.returncode), f"{words}: {done.stdout}{done.stderr}"
        return done

    def json(self, *words, expect=0):
        return json.loads(self.command(*words, "--json", expect=expect).stdout)

    def write_policy(self, *rules, mode=None, interfaces=("eth0",), **settings):
        """Saves a policy. A _ in any key stands for a -.

        `mode` is "auto" or one of MODES. By default veths get native XDP, which `auto` would not.
        """
        def spelled(keys):
            return {key.replace("_", "-"): value for key, value in keys.items()}

        mode = mode or ("native" if all(name.startswith("eth") for name in interfaces) else "auto")
        mode, environment = MODES.get(mode, (mode, {}))
        self.environment.update(environment)
        policy = {"interfaces": list(interfaces), "mode": mode, **spelled(settings),
                  "rules": [{"name": "r", **spelled(rule)} for rule in rules]}
        self.policy_file.write_text(json.dumps(policy, indent=1))
        return self.policy_file

    def start(self, *rules, **settings):
        """Starts a controller on the policy of write_policy(). A rule's default name is `r`."""
        self.run("-c", self.write_policy(*rules, **settings))

    def run(self, *arguments):
        """Starts `weir run` with these arguments, and waits until it answers."""
        if not self.try_run(*arguments):
            raise AssertionError(f"weir run exited {self.process.returncode}: {self.log}")

    def spawn(self, *arguments):
        """Starts `weir run`, and waits for nothing."""
        with open(self.log_file, "a") as log:
            self.process = subprocess.Popen(self.argv("run", *arguments), stdin=subprocess.DEVNULL,
                                            stdout=log, stderr=log, env=self.environment)

    def try_run(self, *arguments):
        """The same as run(), but returns False if the controller ends instead."""
        self.spawn(*arguments)
        wait_for(lambda: not self.running or self.command("status", expect=None).returncode == 0,
                 "the controller to answer", timeout_s=30)
        return self.running

    def stop(self, signal_number=signal.SIGTERM):
        """Signals the controller, and returns its exit status."""
        self.process.send_signal(signal_number)
        return self.process.wait(timeout=30)

    def restart(self, signal_number=signal.SIGKILL):
        """Ends the controller, and runs another on the saved policy."""
        self.stop(signal_number)
        self.run("-c", self.policy_file)

    def power_off(self, signal_number=signal.SIGKILL):
        """Ends the controller, and loses all that a reboot loses."""
        self.stop(signal_number)
        for folder in self.pins, self.socket.parent:
            shutil.rmtree(folder, ignore_errors=True)
        wait_for(lambda: not self.host.xdp_program("eth0"), "the unpinned link to go")

    def reboot(self, signal_number=signal.SIGKILL):
        self.power_off(signal_number)
        self.run("-c", self.policy_file)

    def apply(self, *rules, **settings):
        """Saves a policy as write_policy() does, applies it, and returns the report."""
        return self.json("apply", self.write_policy(*rules, **settings))

    def hang_up(self, until, what):
        """Sends SIGHUP, and waits until the reload has had an effect."""
        self.process.send_signal(signal.SIGHUP)
        wait_for(until, what)

    def shown(self):
        """The rules in force, by name."""
        return {rule["name"]: rule for rule in self.json("show")["rules"]}

    def banned(self):
        """The bans in force, by prefix. An address has no length."""
        return {ban["prefix"].removesuffix("/32"): ban for ban in self.json("bans")["bans"]}

    def logged(self, *parts):
        """The lines of the log that hold all of `parts`."""
        return [line for line in self.log.splitlines() if all(part in line for part in parts)]

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self.log_file.read_text()

    def status(self):
        """`status --json`, which exits 1 when there is no controller."""
        return self.json("status", expect=0 if self.running else 1)

    def rule(self, name="r"):
        return next(rule for rule in self.status()["rules"] if rule["name"] == name)

    def counts(self, name="r", unit="packets"):
        """(passed, limited) of a rule."""
        rule = self.rule(name)
        return rule["passed"][unit], rule["limited"][unit]

    def judged(self, packets, name="r"):
        """Waits until a rule has seen that many packets, and returns (passed, limited)."""
        wait_for(lambda: sum(self.counts(name)) >= packets, f"rule {name} to see {packets} packets")
        return self.counts(name)

    def close(self):
        """Removes every trace of the instance, whatever state the test left it in."""
        if self.running:
            self.stop(signal.SIGKILL)
        if self.log_file.exists():
            print(self.log, end="")  # pytest shows it if the test failed
        self.ban_socket.unlink(missing_ok=True)
        # The namespace takes any tc filters with it.
        for folder in self.pins, self.socket.parent, self.state:
            shutil.rmtree(folder, ignore_errors=True)
