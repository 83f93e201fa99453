"""sonde lines: counts, times and flow, in optimised code too."""

import json
import re

import pytest

from harness import TESTS
from snapshot import Snapshot

BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("gcc", "-O3"), ("gcc", "-Os"), ("clang", "-O0"), ("clang", "-O2")]


def line_of(mark, source="statements.c"):
    lines = (TESTS / "programs" / source).read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"/* {mark} */"))


def run(lab, program, count, *arguments, quick=False):
    target = lab.target(program, *(["quick"] if quick else []))
    before = Snapshot(target.pid)
    sonde = lab.attach("lines", *arguments, "-p", target.pid, "--on-full", "wait")
    assert target.ask(count) == "done"
    sonde.interrupt()
    assert not [change for change in before.changes() if "code" in change]
    assert target.ask(count) == "done"
    target.finish()
    return sonde


class Report:
    def __init__(self, lab, program, count, *arguments, source="statements.c", quick=False):
        self.json = run(lab, program, count, *arguments, "--format", "json", quick=quick).json()
        self.source, self.calls = source, self.json["calls"]
        assert self.json["lost"] == 0

    def __getitem__(self, mark):
        (row,) = [row for row in self.json["lines"] if row["line"] == line_of(mark, self.source)]
        return row

    def hits(self, *marks):
        return [self[mark]["hits"] for mark in marks]


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_hits_over_threads(lab, compiler, level):
    report = Report(lab, lab.compile("statements.c", level, compiler=compiler), 2400, "branches", quick=True)
    assert [report.calls, report.json["functions"][0]["optimised"]] == [4, level != "-O0"]
    # LLVM says which line an instruction is from, not where a statement starts, and merges the cases' stores.
    marks = ["body", "third", "one", "two", "four", "six", "seven"][: 2 if (compiler, level) == ("clang", "-O2") else 7]
    assert report.hits(*marks) == [9600, 3200, 800, 800, 1600, 800, 800][: len(marks)]


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_flow_adds_up(lab, compiler, level):
    program = lab.compile("statements.c", level, compiler=compiler)
    report = Report(lab, program, 50, "branches", "user", "twice", "descend", "cloned").json
    for row in report["lines"]:
        edges = [edge for edge in report["edges"] if edge["function"] == row["function"]]
        assert sum(edge["count"] for edge in edges if edge["from"] == row["line"]) + row["exits"] == row["hits"]
    assert not [function for function in report["functions"] if function["unwound"] or function["open"]]


def test_counts_equal_gcovs(lab):
    source = lab.store.programs / "statements.c"
    lab.run("gcc", "-O0", "--coverage", "-fprofile-update=atomic", "-pthread", source, "-o", "covered")
    covered = lab.target("./covered")
    assert covered.ask(100) == "done"
    covered.finish()
    listing = lab.run("gcov", "--stdout", "--json-format", "covered-statements.gcda").stdout
    (file,) = [file for file in json.loads(listing)["files"] if file["file"].endswith("statements.c")]
    text = source.read_text().splitlines()
    wanted = ["branches", "descend", "cloned", "uses_clone"]
    theirs = {
        row["line_number"]: row["count"]
        for row in file["lines"]
        if row.get("function_name") in wanted and re.match(r"\s+(?!case|default)\w", text[row["line_number"] - 1])
    }
    ours = Report(lab, lab.compile("statements.c", "-O0"), 100, *wanted).json["lines"]
    assert len(theirs) > 30 and {row["line"]: row["hits"] for row in ours if row["line"] in theirs} == theirs


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_inlined_copies_are_merged(lab, compiler, level):
    report = Report(lab, lab.compile("statements.c", level, compiler=compiler), 1, "twice")
    assert [report.calls, *report.hits("twice", "odd")] == [30, 30, 10]
    assert report.json["functions"][0]["inlined_copies"] == 3


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_inlined_code_is_charged_to_the_calling_line(lab, compiler, level):
    report = Report(lab, lab.compile("statements.c", level, compiler=compiler), 1, "user", "twice")
    own = [row for row in report.json["lines"] if row["function"] == "user"]
    assert min(row["line"] for row in own) >= line_of("first copy") - 2
    assert report["inlined sleep"]["total_ns"] >= 10 * 1.99e6
    assert report["sleep after a copy"]["total_ns"] >= 10 * 3.99e6
    # A copy's last line ends before the rest of the statement that it is in, so no hit of it can hold that sleep.
    copied = sorted(row["total_ns"] for row in report.json["lines"] if row["function"] == "twice")
    assert copied[-1] < report["sleep after a copy"]["total_ns"] * 0.9


def test_the_jump_that_closes_a_block_is_no_hit(lab):
    report = Report(lab, lab.compile("statements.c", "-O0", compiler="clang"), 1, "bubble", quick=True)
    assert report.hits("compares", "swaps") == [4, 2]


def test_a_copy_whose_entry_mark_was_lost(lab):
    report = Report(lab, lab.compile("statements.c", "-O2"), 5, "gather", quick=True)
    assert [report.calls, *report.hits("gathers"), report.json["functions"][0]["calls_estimated"]] == [2, 8, True]


def test_time_that_cannot_be_followed_is_labelled(lab):
    program = lab.compile("statements.c", "-O2")
    assert Report(lab, program, 1, "hands_on", quick=True)["hands on"]["cut"] == 1
    text = run(lab, program, 1, "hands_on", quick=True).stdout
    assert "[time is missing: 1 hit left" in text and "counts of the compiled code" in text


def test_a_return_with_no_room_for_a_probe_is_not_an_exception(lab):
    (lab.folder / "tight.c").write_text(
        "int leaf(int x) { return x; }\nint tight(int x) { return leaf(x); }\n"
        "int main(void) { return tight(0) + tight(0); }\n"
    )
    lab.run("gcc", "-g", "-O1", "-fno-inline", "-fno-ipa-pure-const", "-fno-ipa-modref", "tight.c", "-o", "tight")
    report = lab.sonde("lines", "tight", "--format", "json", "--", "./tight").json()
    (function,), (row,) = report["functions"], report["lines"]
    assert [function["calls"], function["unwound"], function["open"], row["cut"]] == [2, 0, 0, 2]


def test_a_line_of_a_library_that_is_loaded_later(lab):
    (lab.folder / "a plug.c").write_text("int plug(int x)\n{\n    return x + 1;\n}\n")
    (lab.folder / "host.c").write_text(
        '#include <dlfcn.h>\nint main(void) { return ((int (*)(int))dlsym(dlopen("./libplug.so", 2), "plug"))(-1); }\n'
    )
    lab.run("gcc", "-g", "-shared", "-fPIC", "a plug.c", "-o", "libplug.so")
    lab.run("gcc", "host.c", "-o", "host")
    assert lab.sonde("lines", "libplug:a plug.c:3", "--format", "json", "--", "./host").json()["calls"] == 1


def test_clones_are_merged(lab):
    program = lab.compile("statements.c", "-O2")
    names = lab.run("nm", program).stdout
    assert re.search(r"cloned\.\w+\.0", names) and re.search(r"cloned\S*\.cold", names), names
    report = Report(lab, program, 1, "cloned")
    assert [report.calls, *report.hits("test", "rest", "cold")] == [30, 30, 15, 3]
    assert {"from": line_of("test"), "to": line_of("rest"), "count": 15} in [
        {key: edge[key] for key in ("from", "to", "count")} for edge in report.json["edges"]
    ]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_each_activation_of_a_recursion_has_its_own_lines(lab, level):
    report = Report(lab, lab.compile("statements.c", level), 1, "descend")
    assert [report.calls, *report.hits("recursive", "unwinding")] == [4, 3, 4]
    assert report["recursive"]["max_ns"] >= 2.99e6 and report["recursive"]["total_ns"] >= 5.99e6


def test_a_recursion_that_is_inlined_into_itself(lab):
    report = Report(lab, lab.compile("statements.c", "-O2"), 1, "climb")
    assert report.json["functions"][0]["inlined_copies"] > 1
    assert [report.calls, *report.hits("climbs", "rests"), report["climbs"]["exits"]] == [7, 6, 6, 0]
    assert report["climbs"]["total_ns"] >= (1 + 2 + 3 + 4 + 5) * 0.99e6


def test_a_function_that_was_running_at_attach(lab):
    report = Report(lab, lab.compile("statements.c", "-O0"), 1, "main")
    assert [report.calls, *report.hits("heard"), report.json["functions"][0]["open"]] == [0, 1, 1]


@pytest.mark.parametrize("compiler, level", [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O2")])
def test_exceptions_overloads_templates_and_lambdas(lab, compiler, level):
    program = lab.compile("statements.cc", level, "-std=c++20", compiler=compiler)

    def report(*patterns):
        return Report(lab, program, 8, *patterns, source="statements.cc")

    risky = report("risky")
    assert [risky.calls, *risky.hits("may throw", "survived"), risky.json["functions"][0]["unwound"]] == [8, 8, 6, 2]
    assert line_of("lambda", "statements.cc") not in [row["line"] for row in risky.json["lines"]]
    assert report(f"statements.cc:{line_of('survived', 'statements.cc')}").calls == 8
    assert report(f"statements.cc:{line_of('lambda', 'statements.cc')}").hits("lambda") == [8]
    assert report("shop::scale(long)").hits("long") == [16]
    assert report("shop::scale*").hits("long", "double") == [16, 8]
    assert report("shop::largest").hits("template") == [16]
    assert report("shop::largest<double>").hits("template") == [8]
    assert report("till::add_up").hits("in a template's loop") == [28] or compiler == "clang++"  # which unrolls it
    coroutine = report("shop::patient" if level == "-O0" else "patient")
    assert [coroutine.calls, *coroutine.hits("resumed")] == [8, 24]
    if compiler == "g++":
        tally = report("tally")
        assert tally.hits("tallies", "destructors") == [32, 8]
        assert level != "-O0" or tally.hits("before destructors") == [8]
    errors = lab.sonde("lines", "scale", "--", program, status=1).stderr
    assert "ambiguous" in errors and "shop::scale(long)" in errors and "shop::scale(double)" in errors


@pytest.mark.parametrize("flags", [[], ["-O"]])
def test_rust(lab, flags):
    report = Report(lab, lab.compile("statements.rs", *flags), 12, "statements::step", source="statements.rs")
    assert [report.calls, *report.hits("sleeps")] == [12, 3] and report["sleeps"]["total_ns"] >= 5.99e6
    assert report.json["functions"][0]["optimised"] == bool(flags)


def test_annotated_source(lab):
    text = run(lab, lab.compile("statements.c"), 1, "user").stdout
    assert re.search(
        rf"^ +10 +[\d.]+ m?s +\d+% .* >> +{line_of('sleep after a copy')}  +usleep\(2 \* twice", text, re.M
    )
    assert f"{line_of('inlined sleep')} -> {line_of('sleep after a copy')} (10)" in text
    assert "10 calls" in text and re.search(r"A probe costs [1-9][\d.]* ns", text) and "\033" not in text


def test_source_that_has_moved(lab):
    program = lab.compile("statements.c", f"-fdebug-prefix-map={lab.store.programs}=/gone/away")
    text = run(lab, program, 1, "user").stdout
    assert f"statements.c:{line_of('inlined sleep')}" in text and "doze" not in text and "--source-map" in text
    (lab.folder / "né w").mkdir()
    source = (TESTS / "programs/statements.c").read_text().replace("doze();  ", "doze(); \033[2J")
    (lab.folder / "né w/statements.c").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    text = run(lab, program, 1, "user", "--source-map", "/gone/away/=né w").stdout
    assert re.search(rf"{line_of('inlined sleep')} +doze\(\); \\x1b\[2J +/\* inlined sleep \*/$", text, re.M)


def test_graphviz_and_callgrind_read_their_formats(lab):
    program = lab.compile("statements.c")
    run(lab, program, 24, "branches", "user", "-o", "flow.dot")
    graph = json.loads(lab.run("dot", "-Tjson0", "flow.dot").stdout)
    assert any("sink = i;" in node.get("label", "") and "96 hits" in node["label"] for node in graph["objects"])
    assert " 32" in [edge["label"] for edge in graph["edges"]]
    run(lab, program, 24, "branches", "-o", "lines.callgrind")
    read = lab.run("callgrind_annotate", "--auto=yes", "--show=Hits", "--show-percs=no", "lines.callgrind")
    assert re.search(r"^ *96 +sink = i;", read.stdout, re.M) and "WARNING" not in read.stderr


def test_a_refused_line_says_where_its_time_went(lab):
    program = lab.compile("statements.c")
    report = Report(lab, program, 1, "cramped", quick=True)
    assert report.hits("roomy", "cramped", "after") == [1, 0, 1]
    assert "no room" in report["cramped"]["refused"] and report["cramped"]["charged_to"] == line_of("roomy")
    assert f"Its time went to line {line_of('roomy')}]" in run(lab, program, 1, "cramped", quick=True).stdout


@pytest.mark.once
def test_memory_does_not_follow_the_number_of_hits(lab):
    target = lab.target(lab.compile("statements.c"), "quick")
    sonde = lab.attach("lines", "branches", "-p", target.pid, "--on-full", "wait")
    sizes = []
    for count in (50_000, 500_000):
        assert target.ask(count) == "done"
        sizes.append(int(re.search(r"RssAnon:\s+(\d+)", open(f"/proc/{sonde.pid}/status").read())[1]))
    assert "2200000" in sonde.interrupt().stdout and sizes[1] - sizes[0] < 1024


def test_bad_input(lab):
    target = lab.target(lab.compile("statements.c", "-g0"))
    before = Snapshot(target.pid)
    errors = lab.sonde("lines", "user", "-p", target.pid, status=1).stderr
    assert all(word in errors for word in ("/statements has no debug information", "-g", "dbgsym", "DEBUGINFOD_URLS"))
    before.assert_untouched()
    program = lab.compile("statements.c")
    assert "nearest names are: branches" in lab.sonde("lines", "brances", "--", program, status=1).stderr
    assert "no function has code at" in lab.sonde("lines", "statements.c:9999", "--", program, status=1).stderr
    assert "OLD=NEW" in lab.sonde("lines", "user", "--source-map", "x", "--", program, status=2).stderr
    lab.sonde("lines", "--", program, status=2)


def test_list_shows_line_probes(lab):
    rows = lab.sonde("list", "--file", lab.compile("statements.c"), "-k", "line", "twice", "--format", "json").json()
    sites = [row for row in rows["probes"] if row["line"] == line_of("twice")]
    assert len(sites) == 3 and all(
        (row["kind"], row["name"], row["refused"]) == ("line", "twice", None) for row in sites
    )


@pytest.mark.once
def test_nearly_all_of_libcs_statements_can_be_probed(lab):
    rows = lab.sonde("list", "--file", "/lib/x86_64-linux-gnu/libc.so.6", "-k", "line", "--format", "json").json()
    refusals = [row["refused"] for row in rows["probes"]]
    assert len(refusals) > 100_000 and refusals.count(None) >= 0.99 * len(refusals)
