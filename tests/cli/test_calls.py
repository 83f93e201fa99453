"""sonde calls as its user sees it: the tree, the summary, the filters, and bad input."""

import json
import os
import pty
import re
import signal
import subprocess
import time

import pytest

from harness import ROOT
from processes import Stream, wait_until
from snapshot import Snapshot

SYS_FUTEX = 202
OWN = ["-N", "say*", "-N", "hear*"]


def trace(lab, target, commands, *flags):
    before = Snapshot(target.pid)
    sonde = lab.attach("calls", "-p", target.pid, "--on-full", "wait", *OWN, *flags)
    for command in commands:
        assert target.ask(command) == "done"
    sonde.interrupt()
    before.assert_restored()
    return sonde


def shape(text):
    """The tree without its margin, its heading and its threads' names."""
    return [line[21:] for line in text.splitlines()[1:] if "[thread" not in line]


def functions(report):
    return {row["name"]: row for row in report["functions"]}


@pytest.fixture
def nest(lab):
    return lab.target(lab.compile("nest.c"))


def test_tree_is_indented_by_depth(lab, nest):
    text = trace(lab, nest, ["outer"]).stdout
    assert shape(text) == ["outer() {", "  middle() {", "    leaf()", "    leaf()", "  } middle", "  leaf()", "} outer"]
    assert f'[thread "nest" of process {nest.pid}]' in text
    assert re.search(rf"^ +[\d.]+ [num]?s +{nest.pid}  }} outer$", text, re.MULTILINE)


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["-F", "outer", "-F", "le*"], ["outer() {", "  leaf()", "  leaf()", "  leaf()", "} outer"]),
        (["-N", "leaf"], ["outer() {", "  middle()", "} outer"]),
        (["-F", "nest:middle"], ["middle()"]),
        (["--max-depth", "2"], ["outer() {", "  middle()", "  leaf()", "} outer"]),
    ],
)
def test_filters(lab, nest, flags, expected):
    assert shape(trace(lab, nest, ["outer"], *flags).stdout) == expected


def test_a_program_goes_by_the_link_that_started_it(lab):
    (lab.folder / "other").symlink_to(lab.compile("nest.c"))
    assert shape(trace(lab, lab.target("./other"), ["outer"], "-F", "other:middle").stdout) == ["middle()"]


def test_min_time_keeps_slow_calls_and_their_callers(lab, nest):
    rows = trace(lab, nest, ["slow"], "--min-time", "190ms", "--format", "json").json()["tree"]
    assert [(row["name"], row["depth"]) for row in rows if "duration_ns" in row] == [("nap", 1), ("slow", 0)]


def test_tree_streams_while_a_call_is_open(lab, nest):
    sonde = lab.attach("calls", "-p", nest.pid, *OWN)
    assert nest.ask("wait") == "waiting"
    sonde.wait_for("wait_inside() {", sonde.out)
    assert shape(sonde.interrupt().stdout)[-2:] == [
        "  } wait_inside  [never returned while traced]",
        "} wait_outside  [never returned while traced]",
    ]
    assert nest.ask("") == "done"


def test_attaching_in_mid_stack(lab, nest):
    assert nest.ask("wait") == "waiting"
    assert shape(trace(lab, nest, [""]).stdout) == [
        "leaf()",
        "} wait_inside  [entry not seen]",
        "middle() {",
        "  leaf()",
        "  leaf()",
        "} middle",
        "} wait_outside  [entry not seen]",
    ]


def test_summary_counts_recursion_once(lab, nest):
    report = trace(lab, nest, ["recurse"], "--summary", "--format", "json").json()
    recurse, nap = functions(report)["recurse"], functions(report)["nap"]
    assert (recurse["calls"], nap["calls"], report["lost"], report["refused"]) == (10, 1, 0, [])
    assert nap["total_ns"] == nap["self_ns"] >= 20e6
    assert recurse["total_ns"] == recurse["max_ns"] == recurse["self_ns"] + nap["total_ns"]
    assert (
        nap["total_ns"] * 0.98 <= recurse["p50_ns"] <= recurse["p99_ns"] <= recurse["max_ns"] <= report["duration_ns"]
    )


def test_summary_as_text(lab, nest):
    lines = trace(lab, nest, ["outer", "outer"], "--summary").stdout.splitlines()
    assert lines[0].split() == ["CALLS", "TOTAL", "SELF", "P50", "P99", "MAX", "FUNCTION"]
    assert lines[1].endswith("  outer")
    assert {line.split()[-1]: int(line.split()[0]) for line in lines[1:]} == {"outer": 2, "middle": 2, "leaf": 6}


def test_depth_limit_gives_deeper_time_to_the_caller(lab, nest):
    rows = functions(trace(lab, nest, ["outer"], "--summary", "-m", "1", "--format", "json").json())
    assert list(rows) == ["outer"] and rows["outer"]["self_ns"] == rows["outer"]["total_ns"]


@pytest.mark.once
def test_summary_memory_does_not_follow_the_number_of_calls(lab, nest):
    sonde = lab.attach("calls", "-p", nest.pid, "--summary", "--on-full", "wait", "--format", "json")
    peaks = []
    for count in (1_000_000, 10_000_000):
        assert nest.ask(count) == "done"
        peaks.append(int(re.search(r"RssAnon:\s+(\d+)", open(f"/proc/{sonde.pid}/status").read())[1]))
    assert functions(sonde.interrupt().json())["leaf"]["calls"] == 11_000_000
    assert peaks[1] - peaks[0] < 1024


def test_waiting_for_sonde_is_not_the_programs_time(lab, nest):
    sonde = lab.attach("calls", "-p", nest.pid, "--summary", "--on-full", "wait", "--format", "json")
    assert nest.ask(1) == "done"
    sonde.signal(signal.SIGSTOP)
    nest.send(300_000)  # more than its ring holds
    wait_until(lambda: open(f"/proc/{nest.pid}/syscall").read().split()[0] == str(SYS_FUTEX), "the wait for room")
    began = time.monotonic_ns()
    lab.run("sleep", "0.2")
    waited = time.monotonic_ns() - began
    sonde.signal(signal.SIGCONT)
    nest.expect("done")
    report = sonde.interrupt().json()
    assert report["lost"] or functions(report)["many"]["total_ns"] <= report["duration_ns"] - waited


def test_an_exit_is_after_what_is_inside_it_although_the_thread_waited(lab, nest):
    sonde = lab.attach("calls", "-p", nest.pid, "--on-full", "wait", "--format", "jsonl", *OWN)
    assert nest.ask(1) == "done"
    sonde.signal(signal.SIGSTOP)
    nest.send(300_000)  # more than its ring holds
    wait_until(lambda: open(f"/proc/{nest.pid}/syscall").read().split()[0] == str(SYS_FUTEX), "the wait for room")
    sonde.signal(signal.SIGCONT)
    nest.expect("done")
    began, ended, summary = [json.loads(row) for row in sonde.interrupt().stdout.splitlines() if '"many"' in row][-3:]
    assert summary["lost"] or ended["time_ns"] > began["time_ns"] + ended["duration_ns"]


def test_json_lines(lab, nest):
    rows = [
        json.loads(line)
        for line in trace(lab, nest, ["outer"], "-F", "outer", "-F", "middle", "--format", "jsonl").stdout.splitlines()
    ]
    assert [(row["event"], row.get("name"), row.get("depth")) for row in rows] == [
        ("thread", None, 0),
        ("enter", "outer", 0),
        ("call", "middle", 1),
        ("exit", "outer", 0),
        ("summary", None, None),
    ]
    assert rows[3]["time_ns"] - rows[1]["time_ns"] == rows[3]["duration_ns"]


def test_source_lines(lab, nest):
    source = (ROOT / "tests/programs/nest.c").read_text().splitlines()
    defined, called = source.index("APART void middle(void)") + 1, source.index("    middle();") + 1
    assert shape(trace(lab, nest, ["outer"], "-F", "middle", "--source").stdout) == [
        f"middle()  at nest.c:{defined}  from nest.c:{called}"
    ]


@pytest.mark.parametrize("flags", [[], ["--summary"]])
def test_hostile_names_stay_text(lab, nest, flags):
    assert "odd\\x1b[31m<\\xff" in trace(lab, nest, ["odd"], *flags).stdout
    assert "odd\033[31m<\ufffd" in functions(trace(lab, nest, ["odd"], *flags, "--format", "json").json())


def test_extension_picks_the_format(lab, nest):
    trace(lab, nest, ["outer"], "--summary", "-o", "résumé one.json")
    assert functions(json.loads((lab.folder / "résumé one.json").read_text()))["leaf"]["calls"] == 3


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "exit"])
def test_every_ending_gives_the_report(lab, nest, ending):
    sonde = lab.attach("calls", "-p", nest.pid, "--summary", "--format", "json")
    assert nest.ask("outer") == "done"
    if ending == "exit":
        nest.send("exit")
    else:
        sonde.signal(ending)
    assert functions(sonde.wait().json())["outer"]["calls"] == 1


def test_duration_ends_the_trace(lab, nest):
    before = Snapshot(nest.pid)
    assert lab.sonde("calls", "-p", nest.pid, "--duration", "30ms", "--format", "json").json()["duration_ns"] >= 30e6
    before.assert_restored()
    assert not before.added_mappings()


def test_launch_gives_the_commands_status(lab):
    sonde = lab.attach("calls", "--summary", "-o", "report.json", "--", lab.compile("nest.c")).expect("ready")
    assert sonde.ask("outer") == "done"
    sonde.send("exit")
    sonde.wait(7)
    rows = functions(json.loads((lab.folder / "report.json").read_text()))
    assert (rows["leaf"]["calls"], rows["main"]["calls"], rows["main"]["open"]) == (3, 1, 1)


def test_a_signal_for_sonde_reaches_its_command(lab):
    sonde = lab.attach("calls", "--summary", "-o", "report.json", "--", lab.compile("nest.c")).expect("ready")
    sonde.interrupt(128 + signal.SIGINT)
    assert "main" in functions(json.loads((lab.folder / "report.json").read_text()))


def test_enter_on_a_terminal_prints_the_summary_so_far(lab, nest):
    ours, theirs = pty.openpty()
    ids = {"user": lab.user.pw_uid, "group": lab.user.pw_gid, "extra_groups": []} if lab.user else {}
    with subprocess.Popen(
        ["setsid", "--ctty", lab.sonde_path, "calls", "-p", str(nest.pid), "--summary"],
        stdin=theirs,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **ids,
    ) as sonde:
        try:
            output = Stream(os.dup(sonde.stdout.fileno()))
            assert "sonde: attached" in output.next_line(60)
            assert nest.ask("outer") == "done"
            while not (line := output.next_line(0.2) or "").endswith("  outer"):
                assert sonde.poll() is None
                os.write(ours, b"\n")
            assert line.split()[0] == "1"
            os.write(ours, b"\x03")
            assert sonde.wait(60) == 0
        finally:
            sonde.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize(
    "flags, status, words",
    [
        (["-F", "midle"], 1, ["'midle'", "nearest names are: middle"]),
        (["-F", "libc:maloc"], 1, ["nearest names are: malloc"]),
        (["-F", "mallo*"], 1, ["in the executable", "libc.so.6:malloc"]),
        (["-F", "leaf", "-N", "leaf"], 1, ["-N leaves out every function"]),
        (["-F", "libc:"], 2, ["names no function"]),
        (["--duration", "soon"], 2, ["not a duration"]),
        (["--duration", "0"], 2, ["longer than 0"]),
        (["--format", "svg"], 2, ["text, json, jsonl"]),
        (["--on-full", "block"], 2, ["wait", "drop"]),
        (["-o", "/no/such/folder/tree"], 1, ["/no/such/folder/tree", "No such file"]),
        (["--", "true"], 2, ["both a process and a command"]),
    ],
)
def test_bad_input_leaves_the_target_untouched(lab, nest, flags, status, words):
    before = Snapshot(nest.pid)
    errors = lab.sonde("calls", "-p", nest.pid, *flags, status=status).stderr
    assert all(word in errors for word in words), errors
    before.assert_untouched()


def test_an_error_keeps_the_old_report(lab, nest):
    lab.run("sh", "-c", "echo precious >tree.txt")
    lab.sonde("calls", "-p", nest.pid, "-F", "absent", "-o", "tree.txt", status=1)
    assert (lab.folder / "tree.txt").read_text() == "precious\n"


def test_a_wrong_pattern_runs_none_of_the_command(lab):
    sonde = lab.sonde("calls", "-F", "midle", "--", lab.compile("nest.c"), status=1)
    assert "middle" in sonde.stderr and sonde.stdout == ""


@pytest.mark.parametrize(
    "command, words", [("./absent", "No such file"), ("absent", "PATH"), ("/etc/passwd", "permission")]
)
def test_a_command_that_cannot_run(lab, command, words):
    errors = lab.sonde("calls", "--", command, status=1).stderr
    assert command in errors and words in errors


def test_list_shows_probes_and_reasons(lab, nest):
    rows = lab.sonde("list", "-p", nest.pid, "middle", "--format", "json").json()["probes"]
    assert [(row["kind"], row["module"], row["name"], row["refused"]) for row in rows] == [
        ("entry", "nest", "middle", None),
        ("return", "nest", "middle", None),
    ]
    assert (
        "[refused: it returns from signal handlers" in lab.sonde("list", "-p", nest.pid, "libc:*", "--refused").stdout
    )
    assert "python:function__return" in lab.sonde("list", "--file", "/usr/bin/python3.11", "--kind", "usdt").stdout
    assert "not an ELF file" in lab.sonde("list", "--file", "/etc/passwd", status=1).stderr
    assert "middle" in lab.sonde("list", "-p", nest.pid, "midle", status=1).stderr


def test_all_of_python(lab):
    script = (
        "import json, sys\nprint('ready', flush=True)\nfor line in sys.stdin: print(json.dumps(eval(line)), flush=True)"
    )
    python = lab.target("/usr/bin/python3.11", "-c", script)
    before = Snapshot(python.pid)
    sonde = lab.attach("calls", "-p", python.pid, "--on-full", "wait")
    assert python.ask("sum(map(ord, 'sonde'))") == "537"
    tree = sonde.interrupt().stdout
    assert "_PyEval_EvalFrameDefault() {" in tree and "python3.11+0x" in tree and "[unwound]" not in tree
    before.assert_restored()


def test_redis_under_load(lab):
    redis = lab.start("redis-server", "--port", "0", "--unixsocket", "socket", "--save", "")
    redis.wait_for("ready to accept", redis.out)
    sonde = lab.attach("calls", "-p", redis.pid, "--summary", "--on-full", "wait", "--format", "json")
    lab.run("redis-benchmark", "-s", "socket", "-n", "5000", "-t", "incr", "-q")
    report = sonde.interrupt().json()
    assert (functions(report)["incrCommand"]["calls"], report["lost"]) == (5000, 0)
    assert lab.run("redis-cli", "-s", "socket", "get", "counter:__rand_int__").stdout == "5000\n"


@pytest.mark.once
def test_demo(lab):
    text = lab.run("sh", ROOT / "examples/demo.sh", root=True).stdout
    assert "fetch_from_supplier" in text and "nothing of sonde's" in text
