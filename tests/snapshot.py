"""What a detach must leave as it was, read from /proc without stopping the process."""

import os
from typing import NamedTuple

from processes import read_status, threads_of


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    name: str

    def __str__(self):
        return f"{self.start:x}-{self.end:x} {self.permissions} {self.name}"


def mappings_of(pid):
    with open(f"/proc/{pid}/maps", errors="replace") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    return [Mapping(*(int(bound, 16) for bound in row[0].split("-")), row[1], int(row[2], 16), "".join(row[5:]))
            for row in rows]


def is_sondes(mapping):
    return mapping.name.startswith("/memfd:sonde")


def is_module(mapping):
    return mapping.name == "[vdso]" or mapping.name.startswith("/") and not is_sondes(mapping)


class Snapshot:
    """Take it while the process waits for input, so that it changes nothing itself."""

    def __init__(self, pid):
        self.pid = pid
        self.mappings = mappings_of(pid)
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            self.code = {each: os.pread(memory.fileno(), each.end - each.start, each.start)
                         for each in self.mappings if "x" in each.permissions and is_module(each)}
        self.descriptors = {int(fd): os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}
        self.threads = {tid: self._thread_state(read_status(pid, tid)) for tid in threads_of(pid)}

    @staticmethod
    def _thread_state(status):
        kept = {key: status[key] for key in ("SigBlk", "SigIgn", "SigCgt", "SigPnd", "ShdPnd", "TracerPid")}
        return {**kept, "stopped": status["State"][0] in "Tt"}

    def changes(self):
        """How the process differs now, a line each. New mappings and threads do not count: see added_mappings()."""
        now = Snapshot(self.pid)
        found = [f"mapping changed: {each}" for each in self.mappings if is_module(each) and each not in now.mappings]
        for mapping, before in self.code.items():
            after = now.code.get(mapping, before)
            if after != before:
                offsets = [at for at, (old, new) in enumerate(zip(before, after)) if old != new]
                found.append(f"code changed: {len(offsets)} bytes of {mapping}, first at +{min(offsets, default=0):#x}")
        if now.descriptors != self.descriptors:
            found.append(f"descriptors changed: {self.descriptors} became {now.descriptors}")
        for tid, state in self.threads.items():
            found += [f"{key} of thread {tid} changed: {state[key]} became {value}"
                      for key, value in now.threads.get(tid, {}).items() if value != state[key]]
        found += [f"new thread {tid} is traced" for tid, state in now.threads.items()
                  if tid not in self.threads and state["TracerPid"] != "0"]
        return found

    def added_mappings(self):
        """Those that overlap none of the snapshot's. A detach leaves inert ones, which a later attach reuses."""
        return [new for new in mappings_of(self.pid)
                if not any(new.start < old.end and old.start < new.end for old in self.mappings)]

    def assert_restored(self):
        changes = self.changes()
        assert not changes, "\n".join(changes)

    def assert_untouched(self):
        """Stricter, for a process that sonde must not have entered at all."""
        self.assert_restored()
        added = self.added_mappings()
        assert not added, "\n".join(f"mapping added: {each}" for each in added)
