"""What `sonde profile` costs, beside perf: the target's slowdown, sonde's own CPU time, and its memory."""

import json
import re
import resource
import signal
import subprocess

from support import SONDE, Bench, Child, Row

BUSY_PYTHON = """
import json, re, zlib
print("ready", flush=True)
while True:
    text = json.dumps([{str(n): [n, n / 3]} for n in range(500)])
    json.loads(text), re.findall("[0-9]+", text), zlib.compress(text.encode())
"""
PERF_RECORD = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf", "-o", "perf.data"]
SECONDS = 10


def held_up(target: Child) -> float:
    return target.best(100, rounds=25)


def slowdown(bench: Bench) -> list[Row]:
    target = bench.target(bench.compile("steady.c"))
    bare = held_up(target)

    def under_sonde(sampler: str, rate: int) -> str:
        sonde = bench.attach("profile", target.pid, "--sampler", sampler, "-f", rate)
        percent = held_up(target) - bare
        sonde.interrupt()
        return f"{percent:.2f}%"

    peer = bench.start(*PERF_RECORD, "-p", target.pid)
    data = bench.folder / "perf.data"
    while not data.exists() or data.stat().st_size < 1 << 20:
        if peer.popen.poll() is not None:
            raise RuntimeError("perf record failed: is kernel.perf_event_paranoid above 2?")
        target.ask(100)
    theirs = f"perf: {held_up(target) - bare:.2f}%"
    peer.popen.send_signal(signal.SIGINT)
    peer.popen.communicate()
    return [
        Row("Slowdown at 999 Hz, perf events", under_sonde("perf", 999), theirs, "perf's"),
        Row("Slowdown at 999 Hz, ptrace", under_sonde("ptrace", 999)),
        Row("Slowdown at 100 Hz, ptrace", under_sonde("ptrace", 100), "", "2%"),
    ]


def run_timed(bench: Bench, *argv: object) -> tuple[str, float]:
    """The output, and the CPU time in microseconds of the program and all its helpers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words = [str(word) for word in argv]
    output = subprocess.run(words, cwd=bench.folder, capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, 1e6 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def own_time(bench: Bench) -> list[Row]:
    target = bench.target("/usr/bin/python3.11", "-c", BUSY_PYTHON)
    _, recording = run_timed(bench, *PERF_RECORD, "-p", target.pid, "--", "sleep", SECONDS)
    script, scripting = run_timed(bench, "perf", "script", "-i", "perf.data")
    theirs = (recording + scripting) / len(re.findall(r" cpu-clock\S*:", script))
    rows = [Row("Raw stacks on disk", "none", f"perf: {(bench.folder / 'perf.data').stat().st_size / 1e6:.0f} MB")]
    for sampler in "perf", "ptrace":
        flags = ["--sampler", sampler, "-f", 999, "--duration", SECONDS, "--format", "json"]
        report, used = run_timed(bench, SONDE, "profile", target.pid, *flags)
        ours = used / json.loads(report)["samples"]
        peer, goal = f"perf: {theirs:.0f} us ({theirs / ours:.1f}x)", "5x" if sampler == "perf" else ""
        rows.append(Row(f"Own CPU time for each sample of Python, {sampler}", f"{ours:.1f} us", peer, goal))
    target.end()
    return rows


def memory(bench: Bench, sleepers: int, *flags: str) -> Row:
    target = bench.target(bench.compile("steady.c"), sleepers)
    sonde = bench.attach("profile", target.pid, "-f", 999, *flags)
    peaks = []
    for milliseconds in 1000, 9000:
        target.ask(milliseconds)
        peaks.append(sonde.peak_megabytes())
    sonde.interrupt()
    target.end()
    what = " ".join([f"Memory after 1 s and 10 s, {sleepers + 1} thread{'s' * bool(sleepers)}", *flags])
    return Row(what, f"{peaks[0]:.1f} MB, {peaks[1]:.1f} MB", "", "flat")


def measure(bench: Bench) -> list[Row]:
    return [*slowdown(bench), *own_time(bench), memory(bench, 0), memory(bench, 999, "-r")]
