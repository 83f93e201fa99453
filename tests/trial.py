"""A target that is held to the promise of no harm: what it prints and how it ends are those of an untraced run."""

import os
import re
from pathlib import Path

from processes import read_status, threads_of, wait_until
from snapshot import Snapshot, is_sondes, mappings_of

SUMMARY = "--summary", "--format", "json"


def counts(sonde):
    """Calls by function, from a finished `sonde calls` with SUMMARY. Nothing may have been lost."""
    report = sonde.json()
    assert report["lost"] == 0, sonde
    return {row["name"]: row["calls"] for row in report["functions"] if row["calls"]}


def live_thread(pid):
    return next(tid for tid in threads_of(pid) if read_status(pid, tid)["State"][0] != "Z")


def leftovers(pid):
    return [str(each) for each in mappings_of(live_thread(pid)) if is_sondes(each)]


def state_of(pid):
    return read_status(pid)["State"][0]


def wait_until_idle(pid):
    def idle():
        try:
            return all(read_status(pid, tid)["State"][0] in "SZ" for tid in threads_of(pid))
        except OSError:  # a thread has just ended
            return False
    wait_until(idle, f"every thread of {pid} sleeps")


def children_of(pid):
    return [int(child) for tid in threads_of(pid)
            for child in Path(f"/proc/{pid}/task/{tid}/children").read_text().split()]


def assert_pristine(pid):
    """For a process of which there is no snapshot: its code is what its files hold, and nothing is mapped."""
    tid = live_thread(pid)
    with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        for each in mappings_of(tid):
            if "x" in each.permissions and re.match(r"/(?!.*\(deleted\)$)", each.name):
                with open(f"/proc/{tid}/root{each.name}", "rb") as file:
                    own = os.pread(file.fileno(), each.end - each.start, each.offset)
                same = os.pread(memory.fileno(), len(own), each.start) == own
                assert same, f"the code of {pid} differs from its file in {each}"
    assert leftovers(pid) == []


class Trial:
    """Starts a program that follows programs/step.h, and whose output depends on its input alone."""

    def __init__(self, lab, *argv, **how):
        self._lab, self._argv, self._how = lab, argv, how
        self._input = []
        self.process = lab.target(*argv, **how)
        self.pid = self.process.pid
        self.snapshot()

    def snapshot(self, pid=None):
        """Again, after the program has changed its own code, descriptors or signals."""
        self.pid = pid or self.pid
        wait_until_idle(self.pid)
        self._before = Snapshot(live_thread(self.pid))

    def send(self, line):
        self._input.append(line)
        self.process.send(line)

    def ask(self, line):
        self.send(line)
        return self.process.line()

    def attach(self, *arguments, **how):
        return self._lab.attach("calls", "-p", self.pid, *arguments, **how)

    def count(self, *arguments, **how):
        """Attaches for exact counts."""
        return self.attach(*SUMMARY, "--on-full", "wait", *arguments, **how)

    def assert_restored(self, mappings=True):
        wait_until_idle(self.pid)
        self._before.assert_restored()
        assert not mappings or leftovers(self.pid) == []

    def assert_same_as_untraced(self):
        self.process.finish(None)
        untraced = self._lab.start(*self._argv, **self._how)
        for line in self._input:
            untraced.send(line)
        untraced.finish(None)
        assert (self.process.status, self.process.stdout) == (untraced.status, untraced.stdout), self.process

    def conclude(self, mappings=True):
        self.assert_restored(mappings)
        self.assert_same_as_untraced()
