"""Traces one piece of work in a program of programs/patching, and checks that the tracing did it no harm."""

import json

from snapshot import Snapshot


class Report:
    """A summary or a tree, in JSON."""

    def __init__(self, document):
        self.lost = document["lost"]
        self.functions = {each["name"]: each for each in document["functions"]}
        self.refused = {each["name"]: each["reason"] for each in document["refused"]}
        self.tree = document.get("tree", [])

    def __getitem__(self, name):
        assert name in self.functions, f"{name} was never called: {self.refused.get(name, sorted(self.functions))}"
        return self.functions[name]

    def calls(self, *names):
        return [self.functions.get(name, {"calls": 0})["calls"] for name in names]

    def assert_returned(self, **counts):
        """Each function was called so often, and each of its calls was seen to return."""
        for name, count in counts.items():
            found = [self[name][key] for key in ("calls", "unwound", "open", "tail_jumps")]
            assert found == [count, 0, 0, 0], f"{name}: {found}, not {count}; {self.refused.get(name)}"

    def depths(self, name):
        return {row["depth"] for row in self.tree if row.get("name") == name and row["event"] in ("enter", "call")}


def assert_code_restored(snapshot):
    """The programs set signal handlers of their own while they are traced."""
    changes = [change for change in snapshot.changes() if not change.startswith("SigCgt")]
    assert not changes, changes


def attach(lab, target, *patterns, tree=False):
    flags = [word for pattern in patterns for word in ("-F", pattern)]
    return lab.attach("calls", "-p", target.pid, "--format", "json", *flags, *([] if tree else ["--summary"]))


def trace(lab, program, request, *patterns, tree=False, may_lose=False):
    """The program answers `request` untraced, and in another process traced and once more after the detach."""
    argv = program if isinstance(program, list) else [program]
    plain = lab.target(*argv)
    answers = [plain.ask(request), plain.ask(request)]
    target = lab.target(*argv)
    before = Snapshot(target.pid)
    sonde = attach(lab, target, *patterns, tree=tree)
    target.send(request)
    target.expect(answers[0])
    report = Report(sonde.interrupt().json())
    assert may_lose or not report.lost, "events were lost"
    assert_code_restored(before)
    target.send(request)
    target.expect(answers[1])
    assert target.finish().stdout == plain.finish().stdout
    return report


def launch(lab, argv, *patterns):
    """For programs that do not keep in step."""
    flags = [word for pattern in patterns for word in ("-F", pattern)]
    path = lab.folder / "report.json"
    traced = lab.sonde("calls", *flags, "--summary", "--format", "json", "-o", path, "--", *argv)
    assert traced.out.bytes == lab.run(*argv).out.bytes
    return Report(json.loads(path.read_text()))


def compile_as(lab, source, how, *flags):
    """`how` is a compiler and its flags."""
    compiler, *more = how.split()
    return lab.compile(f"patching/{source}", *more, *flags, compiler=compiler)
