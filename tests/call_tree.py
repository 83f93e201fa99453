"""Reads the tree of `sonde calls --format jsonl`."""

import json

TO_FILE = ("--format", "jsonl", "-o", "tree.jsonl")


def read_rows(lab):
    """The rows, each with `inside`: the names of the calls around it. Checks that nothing was lost."""
    *rows, summary = map(json.loads, (lab.folder / "tree.jsonl").read_text().splitlines())
    assert summary["lost"] == 0
    stacks = {}
    for row in rows:
        stack = stacks.setdefault(row["tid"], [])
        if row["event"] == "exit":
            stack.pop()
        row["inside"] = list(stack)
        if row["event"] == "enter":
            stack.append(row["name"])
    return rows


def trace(lab, *arguments):
    """Launches a program under sonde. Gives the finished sonde and the rows."""
    return lab.sonde("calls", *TO_FILE, *arguments), read_rows(lab)


def calls_in(rows):
    return [row for row in rows if row["event"] in ("enter", "call")]
