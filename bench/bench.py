"""Measures what sonde costs, beside its peers, and prints one table. Run it on a quiet machine: ./dev bench [PART...]

A part is a file of this folder with a function measure(bench) that returns rows."""

import importlib
import sys
import tempfile
from pathlib import Path

from support import Bench, Row

PARTS = ["calls", "profile", "lines"]


def print_table(rows: list[Row]) -> None:
    table = [["Measure", "sonde", "Peer", "Goal"], *([row.what, row.figure, row.peer, row.goal] for row in rows)]
    widths = [max(len(line[column]) for line in table) for column in range(4)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |")


def main(wanted: list[str]) -> int:
    unknown = [part for part in wanted if part not in PARTS]
    if unknown:
        print(f"bench: there is no part '{unknown[0]}'; the parts are: {', '.join(PARTS)}", file=sys.stderr)
        return 2
    rows: list[Row] = []
    for part in wanted or PARTS:
        print(f"bench: measuring {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="sonde-bench-") as folder:
            bench = Bench(Path(folder))
            try:
                rows += importlib.import_module(part).measure(bench)
            finally:
                bench.close()
    print_table(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
