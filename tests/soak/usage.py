"""What an instance holds, which must not grow."""

import contextlib
import os
import time

from lab.footprint import Footprint, resident_bytes
from lab.wait import Stopwatch

from stage import RULES

# How far a figure may be above its first reading. The others may not be at all.
LEEWAY = {
    "memory KiB": 2048,
    "map KiB": 64,  # the pages of trees, which go with the addresses of the list
    "state files": 2,  # a list that `undo` would need, and the fleet's shares
    "state KiB": 48,
}
# What fills up by design has a ceiling instead. A full journal of bans is written afresh.
MOST_FILE_KIB = {"bans": 4096, "fleet-bans": 4096, "usual-traffic": 96}
CEILINGS = {**{f"{name} KiB": most for name, most in MOST_FILE_KIB.items()},
            "incidents": 50 + len(RULES), "incident KiB": 64}


def _sizes(folder):
    for file in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # a draft, which has just been renamed
            yield file.name, file.stat().st_size


def measure(weir):
    weir.status()  # a controller that is loading programs answers once it has swapped them
    footprint, pid = Footprint(weir), weir.process.pid
    sizes = dict(_sizes(weir.state))
    filling = {f"{name} KiB": sizes.pop(name, 0) >> 10 for name in MOST_FILE_KIB}
    incidents = [sizes.pop(name) for name in list(sizes) if name.startswith("incident-")]
    return {"memory KiB": resident_bytes(pid) >> 10,
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")), **footprint.counts,
            "map KiB": footprint.map_bytes >> 10, "state files": len(sizes),
            "state KiB": sum(sizes.values()) >> 10, **filling,
            "incidents": len(incidents), "incident KiB": max(incidents, default=0) >> 10}


class Usage:
    def __init__(self, site):
        self.site, self.readings = site, []

    def read(self):
        """Waits for what is on its way out: the kernel frees programs and maps a little later."""
        watch, last = Stopwatch(), None
        while not self._is_flat(reading := measure(self.site.weir), last):
            assert watch.seconds < 60, f"{self.site.name} had {self.readings[:1]}, now {reading}"
            last = reading
            time.sleep(0.5)
        self.readings.append(reading)
        return reading

    def _is_flat(self, reading, last):
        if not self.readings:
            return reading == last and all(reading[name] <= CEILINGS[name] for name in CEILINGS)
        return all(reading[what] <= CEILINGS.get(what, first + LEEWAY.get(what, 0))
                   for what, first in self.readings[0].items())

    def summary(self):
        for what in self.readings[0]:
            figures = [reading[what] for reading in self.readings]
            yield (f"{self.site.name} {what:<17} first {figures[0]:>6}  most {max(figures):>6}  "
                   f"last {figures[-1]:>6}")
