"""Floods two hosts of a fleet while all else happens to them at once, and checks that weir holds.

    soak.py BUILD_FOLDER MINUTES [SEED]

No bound may be exceeded, no acknowledged change lost, and nothing may grow. Only the controller of
host a is killed, so that a leak has the whole run to show in that of host b. The seed decides what
is done and the pauses between; how the steps interleave is up to the machine.

A failure leaves a folder with a journal of all steps and samples, the logs, and each host's state.
"""

import collections
import contextlib
import functools
import io
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from lab.fleet import Fleet  # noqa: E402 (the path must be set first)
from lab.lab import Lab  # noqa: E402
from lab.redis import Redis  # noqa: E402
from lab.wait import Stopwatch, wait_for  # noqa: E402

import journal  # noqa: E402
from banners import Banner  # noqa: E402
from bounds import Arrivals  # noqa: E402
from callers import Caller  # noqa: E402
from changes import Changer, FleetChanger  # noqa: E402
from leases import Leases  # noqa: E402
from mishaps import Remaker, flap, kill, restart_redis  # noqa: E402
from stage import RULES, STEADY_FLOODS, Floods, Site  # noqa: E402
from usage import Usage  # noqa: E402
from waves import Challenged, Signed  # noqa: E402

ROUND_S = 60


class Crew:
    """Threads that repeat steps. The first failure, or a signal, sets `ending`."""

    def __init__(self, seed):
        self.seed, self.ending = seed, threading.Event()
        self.tally, self.failure = collections.Counter(), None

    def fail(self):
        journal.note("FAILURE:", sys.exc_info()[1])
        # Ctrl-C reaches the controllers and floods too, so what fails after it means nothing.
        if not self.ending.wait(0.2):
            self.failure = traceback.format_exc()
            self.ending.set()

    def _repeat(self, step, pause_s, chance, stopping):
        try:
            while not stopping.wait(chance.uniform(0, 2 * pause_s)) and not self.ending.is_set():
                self.tally[step(chance) or None] += 1
        except Exception:
            self.fail()

    @contextlib.contextmanager
    def repeating(self, name, steps):
        """Repeats each of (step, mean pause in seconds) for as long as the block lasts."""
        stopping = threading.Event()
        threads = [threading.Thread(target=self._repeat, args=(
            *step, random.Random(f"{self.seed} {name} {number}"), stopping))
            for number, step in enumerate(steps)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            for thread in threads:
                thread.join()


class Soak:
    def __init__(self, lab, crew, say):
        self.crew, self.say = crew, say
        self.redis = redis = Redis(lab)
        self.sites = sites = Fleet(lab, redis.url, 2, Site)
        sites.start(*RULES)
        self.leases, remakers = Leases(redis), [Remaker(lab, site) for site in sites]
        self.changers, self.fleet_changer = [Changer(site) for site in sites], FleetChanger(sites)
        self.banners = [Banner(site) for site in sites]
        self.usages = [Usage(site) for site in sites]
        self.arrivals = Arrivals(sites, self.leases)
        steady = [Floods(lab, site.link, STEADY_FLOODS) for site in sites]
        self.floods = steady + [remaker.floods for remaker in remakers]
        for floods in self.floods:
            lab.callback(floods.stop)
            floods.renew()

        self.always = [(lambda _: self.arrivals.sample(), 0.05)]
        self.always += [(lambda _, each=each: each.renew(), 0.2) for each in steady]
        self.steps = [(functools.partial(kill, sites[0]), 5),
                      (functools.partial(restart_redis, redis), 12), (self.fleet_changer.step, 2)]
        for site, changer, remaker in zip(sites, self.changers, remakers):
            self.steps += [(changer.step, 0.4), (functools.partial(flap, site), 10),
                           (remaker.step, 10), (Caller(site).step, 1),
                           (functools.partial(self.arrivals.sample_leaky, site), 0.5),
                           (Challenged(lab, site).step, 5), (Signed(lab, site).step, 6)]
        self.steps += [(banner.step, 0.25) for banner in self.banners]

    def run(self, seconds):
        try:
            self._run_rounds(seconds)
        except Exception:
            self.crew.fail()

    def _run_rounds(self, seconds):
        watch, rounds = Stopwatch(), max(round(seconds / ROUND_S), 1)
        with self.crew.repeating("always", self.always):
            for number in range(1, rounds + 1):
                this_round = Stopwatch()
                with self.crew.repeating(number, self.steps):
                    self.crew.ending.wait(seconds * number / rounds - watch.seconds)
                if self.crew.ending.is_set():
                    return
                self.take_stock(watch, this_round)
        if not self.crew.ending.is_set():
            self.summarize(watch.seconds)

    def take_stock(self, watch, this_round):
        """Only the floods go on meanwhile."""
        self.fleet_changer.settle()
        for changer in self.changers:
            changer.settle(random.Random(f"{self.crew.seed} {watch.seconds // ROUND_S}"))
        for banner in self.banners:
            banner.settle()
        self.sites.wait_until_joined()
        wait_for(lambda: self.leases.hold, "all hosts to keep their leases", timeout_s=60)
        for site in self.sites:
            wait_for(lambda: not site.degraded, f"{site.name} not to be degraded", timeout_s=30)
        for bound in self.arrivals.bounds:
            bound.check_served(this_round.seconds)
        held = "; ".join("{}: {memory KiB} KiB, {descriptors} fds, {programs} programs, {maps} maps"
                         .format(usage.site.name, **usage.read()) for usage in self.usages)
        steps = sum(count for what, count in list(self.crew.tally.items()) if what)
        self.say(f"{time.strftime('%H:%M:%S', time.gmtime(watch.seconds))} {steps} events, "
                 f"{self.arrivals.total} passed; {held}")

    def keep_evidence(self, folder):
        """Saves what the end of the lab would take with it."""
        shutil.copy(self.redis.folder / "log", folder / "redis.log")
        for site in self.sites:
            site.weir.log_file.rename(folder / f"{site.name}.log")
            for command in "status", "show", "bans":
                done = site.weir.command(command, "--json", expect=None)
                (folder / f"{site.name}.{command}").write_text(done.stdout + done.stderr)
            shutil.copytree(site.weir.state, folder / f"{site.name}.state")

    def summarize(self, seconds):
        for floods in self.floods:
            floods.stop()
        self.say(f"\n{sum(floods.sent for floods in self.floods)} packets sent in {seconds:.0f} s")
        self.say(", ".join(f"{count} {what}" for what, count in self.crew.tally.most_common()
                           if what))
        for lines in (self.arrivals.summary(seconds), self.leases.summary(),
                      *(usage.summary() for usage in self.usages)):
            self.say("\n" + "\n".join(lines))
        self.say("\nNo bound was exceeded, no acknowledged change was lost, and nothing grew.")


def main(build="", minutes="", seed="1", *surplus):
    if surplus or not minutes.isdecimal() or not int(minutes):
        sys.exit(__doc__)
    if os.geteuid() != 0:
        sys.exit("soak.py: network namespaces and BPF need root")
    crew, say = Crew(seed), functools.partial(print, file=sys.stdout, flush=True)
    for signal_number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(signal_number, lambda *_: crew.ending.set())
    say(f"Soaking for {minutes} min with seed {seed}.")

    # A Lab ends by printing its controllers' logs, which stay in the folder after a failure.
    folder = Path(tempfile.mkdtemp(prefix="weir-soak-"))
    journal.start(folder / "journal")
    try:
        with contextlib.redirect_stdout(io.StringIO()), Lab(Path(build).resolve(), folder) as lab:
            soak = Soak(lab, crew, say)
            soak.run(60 * int(minutes))
            if crew.failure:
                soak.keep_evidence(folder)
    except Exception:
        crew.fail()
    if crew.failure:
        sys.exit(f"{journal.last_events(folder / 'journal', 40)}\n\n{crew.failure}\n"
                 f"The soak failed. Its journal, logs and state are in {folder}.")
    shutil.rmtree(folder)
    if crew.ending.is_set():
        sys.exit("The soak was interrupted.")


if __name__ == "__main__":
    main(*sys.argv[1:])
