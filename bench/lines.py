"""What `sonde lines` costs for each line that is hit, beside kernel uprobes, and how many statements it can probe."""

import json
import subprocess
from typing import Any

from support import SONDE, Bench, Row

STEPS = 100_000
ROUNDS = 9


def line_probes(path: str, *pattern: str) -> list[dict[str, Any]]:
    command = [str(SONDE), "list", "--file", path, "--kind", "line", "--format", "json", *pattern]
    probes: list[dict[str, Any]] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["probes"]
    return probes


def cost_of_a_line(bench: Bench, level: str) -> list[Row]:
    program = bench.compile("statements.c", level, "-pie", "-fPIE")  # its addresses are its offsets
    target = bench.target(program)
    bare = target.best(STEPS)
    sonde = bench.attach("lines", "mix", "-p", target.pid, "--on-full", "wait", "--format", "json")
    added = target.best(STEPS, ROUNDS) - bare
    memory = sonde.peak_megabytes()
    target.best(10 * STEPS, ROUNDS)
    memory_later = sonde.peak_megabytes()
    report = json.loads(sonde.interrupt())
    hits = sum(line["hits"] for line in report["lines"]) / report["calls"]
    helper = bench.start(
        bench.compile("uprobes.c"), target.pid, program, *{probe["address"] for probe in line_probes(program, "mix")}
    )
    peer = helper.line()
    if peer == "ready":
        theirs = target.best(STEPS // 100) - bare
        peer = f"uprobes: {theirs / hits:.0f} ns ({theirs / added:.0f}x)"
    helper.end()
    target.end()
    return [
        Row(f"Added to each line hit, {level}", f"{added / hits:.1f} ns", peer, "20 ns"),
        Row(
            f"sonde's memory after {hits * STEPS * ROUNDS / 1e6:.0f} M hits, and 11 times that",
            f"{memory:.0f} MB, {memory_later:.0f} MB",
        ),
    ]


def coverage(what: str, path: str) -> Row:
    refusals = [probe["refused"] for probe in line_probes(path)]
    return Row(
        f"Statements that can be probed, {what}",
        f"{refusals.count(None) / len(refusals):.2%} of {len(refusals):,}",
        "",
        "99%",
    )


def measure(bench: Bench) -> list[Row]:
    subprocess.run(
        "apt-get download -qq python3.11-dbg && dpkg -x python3.11-dbg_*.deb python",
        shell=True,
        cwd=bench.folder,
        check=True,
        capture_output=True,
    )
    return [
        *cost_of_a_line(bench, "-O2"),
        *cost_of_a_line(bench, "-O0")[:1],
        coverage("libc", "/lib/x86_64-linux-gnu/libc.so.6"),
        coverage("python3.11-dbg", str(bench.folder / "python/usr/bin/python3.11d")),
    ]
