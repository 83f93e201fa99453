"""What the benchmarks share: a scratch folder, processes that are ended afterwards, and the rows of the result."""

import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SONDE = ROOT / "build" / "sonde"
UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


@dataclass
class Row:
    what: str
    figure: str
    peer: str = ""
    goal: str = ""


class Child:
    """A process with pipes for text. Its standard error is a pipe only if it is sonde."""

    def __init__(self, argv: list[str], folder: Path) -> None:
        self.began = time.monotonic()
        errors = subprocess.PIPE if argv[0] == str(SONDE) else subprocess.DEVNULL
        self.popen = subprocess.Popen(
            argv,
            cwd=folder,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        self.pid = self.popen.pid
        self.notes = ""

    def line(self) -> str:
        assert self.popen.stdout
        line = self.popen.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.popen.args!r} ended early")
        return line.strip()

    def ask(self, line: object) -> str:
        assert self.popen.stdin
        self.popen.stdin.write(f"{line}\n")
        self.popen.stdin.flush()
        return self.line()

    def best(self, steps: int, rounds: int = 9) -> float:
        """The least of several answers of a program that times its own steps: noise only ever adds."""
        return min(float(self.ask(steps)) for _ in range(rounds))

    def await_attached(self) -> float:
        """Seconds from sonde's start until its probes were live."""
        assert self.popen.stderr
        for line in self.popen.stderr:
            self.notes += line
            if line.startswith("sonde: attached"):
                return time.monotonic() - self.began
        raise RuntimeError(f"sonde did not attach: {self.notes}")

    def peak_megabytes(self) -> float:
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        assert found
        return int(found[1]) / 1024

    def interrupt(self) -> str:
        """Ends sonde, and returns its report."""
        self.popen.send_signal(signal.SIGINT)
        report, notes = self.popen.communicate()
        self.notes += notes
        if self.popen.returncode:
            raise RuntimeError(f"sonde failed: {self.notes}")
        return report

    def longest_pause(self) -> float:
        """In seconds, as sonde measured it, after interrupt()."""
        found = re.search(r"longest pause was ([\d.]+) (\w+)", self.notes)
        assert found, self.notes
        return float(found[1]) * UNITS[found[2]]

    def end(self) -> None:
        if self.popen.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.communicate()


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._children: list[Child] = []

    def compile(self, name: str, *flags: str) -> str:
        output = self.folder / Path(name).stem
        subprocess.run(
            ["gcc", "-O2", "-g", "-pthread", ROOT / "bench" / "programs" / name, "-o", output, *flags], check=True
        )
        return str(output)

    def start(self, *argv: object) -> Child:
        self._children.append(Child([str(word) for word in argv], self.folder))
        return self._children[-1]

    def target(self, *argv: object) -> Child:
        """Starts a program, and waits for its first line."""
        child = self.start(*argv)
        child.line()
        return child

    def attach(self, *arguments: object) -> Child:
        sonde = self.start(SONDE, *arguments)
        sonde.await_attached()
        return sonde

    def close(self) -> None:
        for child in reversed(self._children):
            child.end()
