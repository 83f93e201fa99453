"""A child process that a test talks to. Every wait has a time-out, and fails with what the process said so far."""

import contextlib
import ctypes
import json
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path

TIMEOUT = 60
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
PR_SET_PTRACER = 0x59616D61
prctl = ctypes.CDLL(None).prctl


def allow_any_tracer():
    """Under Yama's scope 1, sonde could otherwise not attach to its sibling."""
    prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)


def wait_until(condition, what, timeout=TIMEOUT):
    """Polls for a state that sends no event, such as a thread being asleep. Returns the condition's value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.002)
    return value


def read_status(pid, tid=None):
    text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text(errors="replace")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def threads_of(pid):
    return sorted(int(tid) for tid in os.listdir(f"/proc/{pid}/task"))


def descendants_of(pid):
    """Parents come before their children."""
    children = {}
    for other in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            children.setdefault(int(read_status(other)["PPid"]), []).append(int(other))
    found = [pid]
    for parent in found:
        found += children.get(parent, [])
    return found[1:]


class Stream:
    """Collects what comes through a pipe, so that the writer never blocks."""

    def __init__(self, fd):
        self._data = bytearray()
        self._consumed = 0
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._collect, args=(fd,), daemon=True).start()

    def _collect(self, fd):
        while not self._ended:
            chunk = os.read(fd, 1 << 20)
            with self._changed:
                self._data += chunk
                self._ended = not chunk
                self._changed.notify_all()
        os.close(fd)

    @property
    def bytes(self):
        return bytes(self._data)

    @property
    def text(self):
        return self.bytes.decode(errors="replace")

    def next_line(self, timeout):
        """The first line that was not returned yet, or None at the end or after the time-out."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._data.find(b"\n", self._consumed) >= 0, timeout)
            start, end = self._consumed, self._data.find(b"\n", self._consumed)
            if end < 0:
                return None
            self._consumed = end + 1
            return self._data[start:end].decode(errors="replace")

    def wait_for_end(self, timeout):
        with self._changed:
            return self._changed.wait_for(lambda: self._ended, timeout)


class Process:
    """Leads a process group of its own. It is reaped only by end(), so until then its pid cannot become another's."""

    def __init__(self, argv, *, cwd, env, user=None, stdout=None):
        """`user` is a pwd entry to run as. `stdout` is a descriptor or file to write to, instead of `self.out`."""
        self.argv = [str(word) for word in argv]
        self.status = None
        pipes = [os.pipe() for _ in range(3)]
        identity = dict(user=user.pw_uid, group=user.pw_gid, extra_groups=[]) if user else {}
        for fd, _ in pipes if user else []:
            os.fchown(fd, user.pw_uid, user.pw_gid)  # or it could not open /dev/stdout
        self._input = open(pipes[0][1], "wb", buffering=0)
        self.out, self.err = Stream(pipes[1][0]), Stream(pipes[2][0])
        try:
            self._child = subprocess.Popen(
                self.argv, cwd=cwd, env=env, process_group=0, **identity,
                stdin=pipes[0][0], stdout=pipes[1][1] if stdout is None else stdout, stderr=pipes[2][1],
                preexec_fn=allow_any_tracer if YAMA.exists() else None)
        finally:
            for fd in pipes[0][0], pipes[1][1], pipes[2][1]:
                os.close(fd)
        self.pid = self._child.pid
        self._pidfd = os.pidfd_open(self.pid)

    def __str__(self):
        return f"{shlex.join(self.argv)}\n--- stdout\n{self.stdout[-3000:]}\n--- stderr\n{self.stderr[-6000:]}"

    @property
    def stdout(self):
        return self.out.text

    @property
    def stderr(self):
        return self.err.text

    def json(self):
        return json.loads(self.stdout)

    def send(self, line=""):
        self._input.write(f"{line}\n".encode())

    def close_input(self):
        self._input.close()

    def line(self, timeout=TIMEOUT):
        """The next line of standard output."""
        line = self.out.next_line(timeout)
        assert line is not None, f"no further line came from {self}"
        return line

    def expect(self, wanted):
        line = self.line()
        assert line == wanted, f"expected {wanted!r}, not {line!r}, from {self}"
        return self

    def ask(self, line=""):
        self.send(line)
        return self.line()

    def wait_for(self, part, stream=None, timeout=TIMEOUT):
        """Skips to the next line that holds `part`, and returns it. Reads standard error unless given `self.out`."""
        deadline = time.monotonic() + timeout
        while True:
            line = (stream or self.err).next_line(deadline - time.monotonic())
            assert line is not None, f"{part!r} never came from {self}"
            if part in line:
                return line

    def wait_attached(self):
        self.wait_for("sonde: attached")
        return self

    def signal(self, number):
        signal.pidfd_send_signal(self._pidfd, number)

    def running(self):
        return self.status is None and not select.select([self._pidfd], [], [], 0)[0]

    def wait(self, status=0, timeout=TIMEOUT):
        """Waits for the exit, and checks its status (-N for signal N) unless `status` is None."""
        if self.status is None:
            assert select.select([self._pidfd], [], [], timeout)[0], f"no exit within {timeout} s from {self}"
            result = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            self.status = result.si_status if result.si_code == os.CLD_EXITED else -result.si_status
            self._drain(timeout)
        assert status is None or self.status == status, f"status {self.status}, not {status}, from {self}"
        return self

    def _drain(self, timeout):
        """A child that lives on may hold the pipes open, and then their end is not waited for."""
        for stream in self.out, self.err:
            stream.wait_for_end(min(timeout, 2))

    def finish(self, status=0, timeout=TIMEOUT):
        """Ends the input, which tells a test program to exit, and waits."""
        self.close_input()
        return self.wait(status, timeout)

    def interrupt(self, status=0, timeout=TIMEOUT):
        """Ctrl-C for this process alone."""
        self.signal(signal.SIGINT)
        return self.wait(status, timeout)

    def end(self):
        """Kills it, its descendants and what else is in its group, and reaps it."""
        if self._child.returncode is not None:
            return
        for pid in [*descendants_of(self.pid), self.pid, -self.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.close_input()
        self.wait(None)
        self._child.wait(TIMEOUT)
        os.close(self._pidfd)
