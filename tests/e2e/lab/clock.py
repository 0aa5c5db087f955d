"""A wall clock for one weir or Redis alone, by libfaketime. The machine's is never changed."""

import sysconfig

FAKETIME = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/faketime/libfaketime.so.1"


class WallClock:
    """Make it before the process starts."""

    def __init__(self, program, folder, ahead_s=0):
        self.file, self.ahead_s = folder / f"{program.instance}.clock", 0
        self.step(ahead_s)
        program.environment.update(LD_PRELOAD=FAKETIME, FAKETIME_TIMESTAMP_FILE=str(self.file),
                                   FAKETIME_NO_CACHE="1", DONT_FAKE_MONOTONIC="1",
                                   ASAN_OPTIONS="verify_asan_link_order=0")

    def step(self, seconds):
        self.ahead_s += seconds
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{self.ahead_s:+}\n")
        draft.rename(self.file)
