#!/usr/bin/python3 -B
"""Draws `weir top` as it looks during real floods between two network namespaces. Needs root.

    draw_top.py BUILD_FOLDER PICTURE.svg
"""

import ctypes
import html
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))

from lab.flood import SPOOFED  # noqa: E402 (the path must be set first)
from lab.lab import Lab  # noqa: E402
from lab.terminal import Terminal  # noqa: E402
from lab.weir import Weir  # noqa: E402

CLONE_NEWNS = 0x20000
COLUMNS, ROWS = 80, 24
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 19, 14
PAPER, INK = "#14181f", "#d5dae2"
COLOURS = {31: "#f2777a", 32: "#7fcf8b", 33: "#f0c674", 36: "#6cb8d6"}
BOLD, DIM, REVERSE = 1, 2, 7
LEVELS, BAR = "▁▂▃▄▅▆▇", "■"

RULES = [
    {"name": "ssh", "proto": "tcp", "port": 22, "syn": True, "rate": "10/min"},
    {"name": "client", "rate": "2000/s"},
    {"name": "dns", "proto": "udp", "port": 53, "per": "total", "rate": "5000/s"},
]

# Each flood, and the seconds until the next starts.
FLOODS = [
    ({"from": "198.51.100.20", "sources": 2, "port": 53, "rate": 900}, 0),
    ({"from": "198.51.100.77", "port": 443, "rate": 1400}, 0),
    ({"from": "192.0.2.14", "port": 443, "rate": 700}, 4),
    ({"from": "203.0.113.66", "proto": "syn", "port": 22, "rate": 2500}, 3),
    ({"from": "203.0.113.9", "port": 53, "rate": 9000}, 3),
    ({"from": "192.0.2.201", "port": 443, "rate": 5500}, 4),
    ({**SPOOFED, "port": 27015, "rate": 90_000}, 6),
]


def hide_other_instances():
    """Gives this process folders of its own, so that it can use the instance that a user has."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    for kind, folder in ("tmpfs", "/run"), ("tmpfs", "/var/lib"), ("bpf", "/sys/fs/bpf"):
        subprocess.run(["mount", "-t", kind, kind, folder], check=True)


def run_top(lab):
    link = lab.link()
    link.route_strangers()
    weir = Weir(lab.build / "weir", link.server, "default", lab.folder)
    lab.callback(weir.close)
    weir.start(*RULES)
    weir.command("ban", "203.0.113.66")
    terminal = Terminal(lab, weir.argv("top"), (COLUMNS, ROWS))
    for options, seconds in FLOODS:
        lab.enter_context(lab.flooding(link, **options))
        time.sleep(seconds)
    return terminal.screen(styled=True)


def cells_of(screen):
    """Yields (row, column, character, (colour, attributes))."""
    row, column, colour, attributes = 0, 0, INK, frozenset()
    for codes, character in re.findall(r"\x1b\[([\d;]*)m|(.)", screen, re.DOTALL):
        if character == "\n":
            row, column = row + 1, 0
        elif character:
            yield row, column, character, (colour, attributes)
            column += 1
        for code in [] if character else map(int, (codes or "0").split(";")):
            colour = INK if code in (0, 39) else COLOURS.get(code, colour)
            attributes = attributes | {code} if code else frozenset()


def box(x, y, width, height, colour):
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def shapes_of(run):
    """For neighbouring cells of one style. Charts are boxes, since fonts draw them unevenly."""
    row, column, _, (colour, attributes) = run[0]
    left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
    if REVERSE in attributes:
        yield box(left, top, len(run) * CELL_WIDTH, CELL_HEIGHT, colour)
        colour = PAPER
    style = ' font-weight="bold"' * (BOLD in attributes) + ' opacity=".6"' * (DIM in attributes)
    for word in re.finditer(f"[{LEVELS}{BAR}]|[^ {LEVELS}{BAR}]+", "".join(c[2] for c in run)):
        x, text = left + word.start() * CELL_WIDTH, word[0]
        if text == BAR:
            yield box(x, top + 6, CELL_WIDTH - 1, 8, colour)
        elif text in LEVELS:
            height = 2 * (LEVELS.index(text) + 1)
            yield box(x, top + 16 - height, CELL_WIDTH - 1, height, colour)
        else:
            yield f'<text x="{x}" y="{top + 14}" fill="{colour}"{style}>{html.escape(text)}</text>'


def picture_of(screen):
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    runs = itertools.groupby(cells_of(screen), lambda cell: (cell[0], cell[3]))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="15" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        *("".join(shapes) for _, run in runs if (shapes := list(shapes_of(list(run))))),
        "</svg>\n"])


def main(build=None, path=None, *surplus):
    if not path or surplus or os.geteuid() != 0:
        sys.exit(__doc__)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    hide_other_instances()
    with tempfile.TemporaryDirectory() as folder, Lab(Path(build).resolve(), Path(folder)) as lab:
        screen = run_top(lab)
    Path(path).write_text(picture_of(screen))


if __name__ == "__main__":
    main(*sys.argv[1:])
