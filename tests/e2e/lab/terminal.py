"""A real terminal for a test: tmux, with a server of its own."""

import os
import shlex
import subprocess

from .wait import wait_for


class Terminal:
    """Runs `argv`, and then prints its exit status and whether it left the terminal as it was."""

    def __init__(self, lab, argv, size=(80, 24), **environment):
        self.socket = lab.folder / "tmux"
        words = ["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8",
                 *(f"{name}={value}" for name, value in environment.items()), *argv]
        script = (f'trap : INT; before=$(stty -g); {shlex.join(words)}; status=$?; '
                  '[ "$before" = "$(stty -g)" ] && echo "restored, status $status"; read line')
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)
        lab.callback(self.tmux, "kill-server")

    def tmux(self, *words):
        return subprocess.run(["tmux", "-u", "-f", os.devnull, "-S", self.socket, *map(str, words)],
                              check=True, capture_output=True, encoding="utf-8", timeout=30).stdout

    def screen(self, styled=False):
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if styled else []))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def shows(self, *parts, without=()):
        """Waits for a screen with all of `parts` and none of `without`, and returns its lines."""
        def lines():
            screen = self.screen()
            fits = all(part in screen for part in parts) and not any(p in screen for p in without)
            return fits and screen.splitlines()

        try:
            return wait_for(lines, f"a screen with {parts} and without {without}")
        except AssertionError:
            print(self.screen())
            raise
