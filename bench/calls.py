"""What `sonde calls` costs: for each call, beside uftrace; in pauses, start-up time and memory, on Python."""

import json
import statistics

from support import SONDE, Bench, Row

BUSY_PYTHON = """
import json
print("ready", flush=True)
while True:
    json.loads(json.dumps([{str(n): [n, n / 3]} for n in range(500)]))
"""
STEPS = 2_000_000


def cost_of_a_call(bench: Bench) -> list[Row]:
    program = bench.compile("loop.c")
    target = bench.target(program)
    bare = target.best(STEPS)
    sonde = bench.attach("calls", "-p", target.pid, "-F", "step", "--summary", "--on-full", "wait", "--format", "json")
    ours = target.best(STEPS, rounds=9) - bare
    counted = json.loads(sonde.interrupt())["functions"][0]["calls"]
    if counted != 9 * STEPS:
        raise RuntimeError(f"sonde counted {counted} calls of {9 * STEPS}")
    peer = bench.target("uftrace", "record", "--no-libcall", "--no-event", "-P", "step", program)
    theirs = peer.best(STEPS // 2) - bare
    peer.popen.communicate()
    return [
        Row("Added to each traced call", f"{ours:.1f} ns", f"uftrace: {theirs:.0f} ns ({theirs / ours:.1f}x)", "4x")
    ]


def attach_to_python(bench: Bench, what: str, goal: str, *flags: str) -> list[Row]:
    target = bench.target("/usr/bin/python3.11", "-c", BUSY_PYTHON)
    starts, pauses = [], []
    for _ in range(9):
        sonde = bench.start(SONDE, "calls", "-p", target.pid, "--summary", "-o", "/dev/null", *flags)
        starts.append(sonde.await_attached())
        sonde.interrupt()
        pauses.append(sonde.longest_pause())
    target.end()
    return [
        Row(
            f"Longest pause, {what}",
            f"{1000 * statistics.median(pauses):.1f} ms (worst {1000 * max(pauses):.1f})",
            "",
            goal,
        ),
        Row(f"Until tracing starts, {what}", f"{1000 * statistics.median(starts):.0f} ms", "", "1 s"),
    ]


def memory(bench: Bench, seconds: int) -> list[Row]:
    target = bench.target("/usr/bin/python3.11", "-c", BUSY_PYTHON)
    sonde = bench.attach("calls", "-p", target.pid, "--summary", "--on-full", "wait", "--format", "json")
    bench.start("sleep", seconds).popen.wait()
    peak = sonde.peak_megabytes()
    calls = sum(function["calls"] for function in json.loads(sonde.interrupt())["functions"])
    target.end()
    return [
        Row(
            f"sonde's memory, all of python3.11 for {seconds} s ({calls / 1e6:.0f} M calls)",
            f"{peak:.0f} MB",
            "",
            "200 MB",
        )
    ]


def measure(bench: Bench) -> list[Row]:
    handful = ["-F", "PyList_Append", "-F", "PyDict_SetItem", "-F", "PyUnicode_New", "-F", "libc:malloc"]
    return [
        *cost_of_a_call(bench),
        *attach_to_python(bench, "4 functions of python3.11", "10 ms", *handful),
        *attach_to_python(bench, "all of python3.11", "50 ms"),
        *memory(bench, 1),
        *memory(bench, 10),
    ]
