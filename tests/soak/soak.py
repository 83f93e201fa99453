"""Attaches to working programs, and detaches or is killed, many times over. Counts the faults, which must be zero.

A fault is a wrong result, a target that dies or hangs, a sonde that fails, or anything left after cleaning.
"""

import argparse
import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import ROOT, Lab, Store  # noqa: E402
from processes import Process  # noqa: E402
from snapshot import Snapshot  # noqa: E402
from subjects import SUBJECTS, Subject  # noqa: E402
from trial import children_of, leftovers, wait_until_idle  # noqa: E402

WIDE_SHARE = 0.04


class Share(NamedTuple):
    """One subject's part of the soak."""
    name: str
    size: int
    seed: int
    sonde: Path
    store: str


class Run:
    """One subject, until its first fault."""

    def __init__(self, lab: Lab, subject: Subject, chance: random.Random) -> None:
        self.lab, self.subject, self.chance = lab, subject, chance
        self.pid = subject.process.pid
        self.attach_seconds = 0.1
        self.doing = "nothing"
        subject.go()
        subject.rest()
        wait_until_idle(self.pid)
        self.before = Snapshot(self.pid)

    def start_sonde(self) -> Process:
        patterns = self.subject.wide if self.chance.random() < WIDE_SHARE else self.subject.usual
        self.subject.go()
        return self.lab.start_sonde("calls", "-p", self.pid, "--summary", "--format", "json",
                                    "--on-full", self.chance.choice(["wait", "drop"]),
                                    *(word for pattern in patterns for word in ("-F", pattern)))

    def cycle(self) -> None:
        self.doing = "a cycle"
        began = time.monotonic()
        sonde = self.start_sonde().wait_attached()
        self.attach_seconds = min(time.monotonic() - began, 2 * self.attach_seconds)
        time.sleep(self.chance.uniform(0, 0.02))
        self.subject.rest()
        self.subject.go()
        assert any(row["calls"] for row in sonde.interrupt().json()["functions"]), f"no calls were seen by {sonde}"
        sonde.end()
        self.subject.rest()
        self.check()

    def await_keeper(self, sonde: Process) -> list[int]:
        """Descriptors for it. Most of what can go wrong is in the few milliseconds for which it lives."""
        deadline = time.monotonic() + 2 * self.attach_seconds
        while sonde.running() and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if keepers := children_of(sonde.pid):
                    return [os.pidfd_open(keeper) for keeper in keepers]
            time.sleep(0.0002)
        return []

    def kill(self) -> None:
        phase = self.chance.choice(["any time", "attach", "trace", "detach"])
        with_keeper = self.chance.random() < 0.7
        self.doing = f"a kill at {phase}{', with the keeper' * with_keeper}"
        sonde = self.start_sonde()
        if phase in ("trace", "detach"):
            sonde.wait_attached()
        if phase == "detach":
            sonde.signal(signal.SIGINT)
        keepers = self.await_keeper(sonde) if phase in ("attach", "detach") else []
        time.sleep(self.chance.uniform(0, {"any time": 1.2 * self.attach_seconds, "trace": 0.02}.get(phase, 0.003)))
        for keeper in keepers:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(keeper, signal.SIGKILL if with_keeper else 0)
            os.close(keeper)
        sonde.signal(signal.SIGKILL)
        sonde.wait(None).end()
        self.subject.rest()
        if self.chance.random() < 0.75:  # else the next attach has to do it
            self.lab.sonde("clean", "-p", self.pid).end()
            self.check()

    def check(self) -> None:
        wait_until_idle(self.pid)
        if leftovers(self.pid):  # a thread was inside a probe at every stop, which only the code has to survive
            self.lab.sonde("clean", "-p", self.pid).end()
            wait_until_idle(self.pid)
        changes = self.before.changes()
        deadline = time.monotonic() + 1
        while changes and not any("code" in each for each in changes) and time.monotonic() < deadline:
            changes = self.before.changes()  # a timer of its own may have had a file open
        assert not changes and not leftovers(self.pid), (changes, leftovers(self.pid))


def soak(share: Share) -> int:
    """Returns the number of faults. After each, the subject starts afresh."""
    chance = random.Random(f"{share.seed} {share.name}")
    began, faults, done = time.monotonic(), 0, 0
    while done < share.size:
        with contextlib.closing(Lab(Store(share.store), share.sonde)) as lab:
            run = Run(lab, SUBJECTS[share.name](lab), chance)
            try:
                while done < share.size:
                    done += 1
                    run.kill()
                    run.cycle()
                run.subject.finish()
            except (AssertionError, OSError) as error:
                faults += 1
                print(f"FAULT in {share.name}, round {done}, {run.doing}: {error}\n{run.subject.process}", flush=True)
    print(f"{share.name:7} {share.size} cycles, {share.size} kills, {faults} faults, {time.monotonic() - began:.0f} s",
          flush=True)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="how many cycles, and how many kills (default: 1000)")
    parser.add_argument("--only", action="append", choices=list(SUBJECTS), help="spread them over these programs alone")
    parser.add_argument("--seed", type=int, default=random.randrange(10 ** 6))
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--sonde", type=Path, default=ROOT / "build/sonde")
    options = parser.parse_args()
    names = options.only or list(SUBJECTS)
    print(f"seed {options.seed}", flush=True)
    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left running
    with (tempfile.TemporaryDirectory(prefix="sonde-soak-", dir="/tmp") as store,
          ProcessPoolExecutor(options.jobs) as pool):
        os.chmod(store, 0o755)
        shares = [Share(name, (options.size + index) // len(names), options.seed, options.sonde.resolve(), store)
                  for index, name in enumerate(names)]
        faults = sum(pool.map(soak, shares))
    print(f"{options.size} cycles, {options.size} kills, {faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
