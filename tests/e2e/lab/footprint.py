"""What one instance of weir uses: its controller's memory and time, and its BPF objects."""

import json
import os
import subprocess
import sys
from pathlib import Path


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _bpftool(*words):
    done = subprocess.run(["bpftool", "--json", *map(str, words)], capture_output=True, timeout=60)
    return json.loads(done.stdout)


def _everything(kind):
    # An object that goes while it is being listed leaves an entry with no id.
    return {entry["id"]: entry for entry in _bpftool("--bpffs", kind, "show") if "id" in entry}


def _inner_maps(outer):
    values = (entry["value"] for entry in _bpftool("map", "dump", "id", outer))
    return {int.from_bytes(bytes(int(byte, 16) for byte in value), sys.byteorder)
            for value in values if isinstance(value, list)}


class Footprint:
    """The links, programs and maps that an instance's pins lead to, or that use its maps."""

    def __init__(self, weir):
        links, programs, maps = map(_everything, ("link", "prog", "map"))

        def pinned(objects):
            return {number for number, entry in objects.items()
                    if any(Path(path).is_relative_to(weir.pins)
                           for path in entry.get("pinned", []))}

        # The root programs outlast a change of layout, as links do.
        self.roots = {("prog", number) for number in pinned(programs)}
        self.slots = {number for number in pinned(maps) if maps[number]["type"] == "prog_array"}
        own_maps = pinned(maps)
        self.pins = sorted(weir.pins.rglob("*"))
        self.links = pinned(links)
        self.programs = {number for number, entry in programs.items()
                         if own_maps & set(entry.get("map_ids", []))}
        own_maps = own_maps.union(*(programs[number]["map_ids"] for number in self.programs))
        self.maps = own_maps.union(*(_inner_maps(number) for number in own_maps & set(maps)
                                     if maps[number]["type"].endswith("_of_maps")))
        self.map_bytes = sum(maps[number]["bytes_memlock"] for number in self.maps & set(maps))

    @property
    def counts(self):
        return {kind: len(getattr(self, kind)) for kind in ("pins", "links", "programs", "maps")}

    def remains(self):
        """Those of its objects that the kernel still has.

        Arrays of programs are left out. The kernel may keep an empty one for good if it is opened
        while it is being freed, and listing it opens it.
        """
        kinds = {"link": self.links, "prog": self.programs, "map": self.maps - self.slots}
        return [(kind, number) for kind, own in kinds.items()
                for number in own & set(_everything(kind))]
