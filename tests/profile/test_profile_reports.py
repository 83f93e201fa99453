"""Each format is read by the program that it is for, and the command line does what crxprof's does."""

import json
import os
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest

from harness import TESTS
from processes import wait_until

HOSTILE = 'evil<b>&"x";\x1b[31m\\'


def report(lab, *flags, work="shares", program=None):
    return lab.sonde("profile", "-f", 999, *flags, "--", program or lab.compile("burner.c"), work, 150, status=7)


def read_with(lab, *command):
    result = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True, check=True)
    assert "WARNING" not in result.stderr
    return result.stdout


@pytest.fixture
def hostile(lab):
    """The burner, with a name for `heavy` that means something in every format."""
    def rename(path):
        subprocess.run(["objcopy", f"--redefine-sym=heavy={HOSTILE}\n", lab.compile("burner.c"), path], check=True)
    return lab.store.make("hostile burner", "burner", rename)


def test_the_tree_is_crxprofs(lab):
    lines = report(lab, "-m", 4, "-t", 10).stdout.splitlines()
    assert re.fullmatch(r"\d+ samples \(0 dropped\)", lines[0])
    assert [re.sub(r"\d+", "N", line) for line in lines[1:-1]] == [
        "main (N% | N% self)", " \\_ perform (N% | N% self)", "   \\_ shares (N% | N% self)",
        "     \\_ heavy (N% | N% self)", "     \\_ light (N% | N% self)"]
    assert re.search(r"% in the kernel.*% of stacks cut", lines[-1])
    full = report(lab, "--full-stack", "-t", "50.5").stdout
    assert full.splitlines()[1].startswith("_start (") and "heavy" in full and "light" not in full


def test_the_other_views(lab):
    assert report(lab, "--view", "flat").stdout.splitlines()[2].endswith("inlined_loop  (burner)")
    callers = report(lab, "--view", "callers").stdout
    assert re.search(r"^inlined_loop \(\d+% self\)\n \\_ burn \(\d+%\)\n   \\_ heavy", callers, re.M)
    threads = report(lab, "--view", "threads", work="threads").stdout
    assert re.search(r"^one \[\d+/\d+\] \(\d+%\)\n \\_ worker", threads, re.M)
    assert "\033" not in threads and '<"t;\\n' in threads


def test_callgrind_has_files_lines_and_edges(lab, hostile):
    assert "\033" not in report(lab, "-d", "out.calls", program=hostile).stdout
    text = read_with(lab, "callgrind_annotate", "--inclusive=yes", "--tree=calling", "out.calls")
    assert re.search(r"\*  \S*burner.c:shares.*\n.*>   \S*burner.c:evil<b>", text)
    source = (TESTS / "programs/burner.c").read_text().splitlines()
    assert "the hot line" in text
    hot = 1 + next(number for number, line in enumerate(source) if "the hot line" in line)
    assert re.search(rf"^({hot}|{hot + 1}) \d+$", (lab.folder / "out.calls").read_text(), re.M)


def test_recursion_counts_once_in_callgrind(lab):
    report(lab, "--sampler", "ptrace", "-o", "deep.callgrind", work="deep")
    text = read_with(lab, "callgrind_annotate", "--inclusive=yes", "--auto=no", "deep.callgrind")
    assert 50 < float(re.search(r"\( *([\d.]+)%\)\s+\S*:recurse", text)[1]) <= 100


@pytest.mark.once
def test_pprof(lab, hostile):
    report(lab, "-o", "out.pb.gz", program=hostile)
    text = read_with(lab, "go", "tool", "pprof", "-traces", "out.pb.gz")
    assert "Type: cpu" in text and "thread:  burner" in text and "\033" not in text
    assert re.search(r"inlined_loop\n +burn\n +evil.*\n +shares\n +perform\n +main", text)


def test_hostile_names_stay_text(lab, hostile):
    svg = ElementTree.fromstring(report(lab, "--format", "svg", program=hostile).stdout)
    titles = [title.text for title in svg.iter("{http://www.w3.org/2000/svg}title")]
    assert titles[0].startswith("all (") and any(title.startswith('evil<b>&"x";\\') for title in titles)
    folded = report(lab, "--format", "folded", program=hostile).stdout
    assert all(re.fullmatch(r"[ -~]+ \d+", line) for line in folded.splitlines())
    assert re.search(r";shares;evil[^;]*;burn;inlined_loop \d+", folded)
    functions = report(lab, "--format", "json", program=hostile).json()["functions"]
    assert f"{HOSTILE}\n" in [function["name"] for function in functions]
    report(lab, "-o", "out.dot", program=hostile)
    graph = json.loads(read_with(lab, "dot", "-Tjson0", "out.dot"))
    assert graph["edges"] and any(node["label"].startswith("evil<b>") for node in graph["objects"])


def test_print_symbols(lab):
    target = lab.target(lab.compile("burner.c", "-no-pie"))
    address = re.search(r"^(\w+) T heavy$", read_with(lab, "nm", target.argv[0]), re.M)[1]
    listing = lab.sonde("profile", "--print-symbols", target.pid).stdout
    assert re.search(rf"^{address} +\d+ heavy$", listing, re.M) and "libc.so.6:" in listing


def test_enter_shows_the_profile_so_far(lab):
    target = lab.target(lab.compile("burner.c"))
    command = shlex.join(["exec", str(lab.sonde_path), "profile", "-d", "out.calls", str(target.pid)])
    terminal = lab.start("script", "-qec", command, os.devnull, env={"SHELL": "/bin/sh"})
    terminal.wait_for("Enter shows", terminal.out)
    target.ask("plain 200")
    terminal.send()
    terminal.wait_for("\\_ plain", terminal.out)
    wait_until(lambda: "plain" in (lab.folder / "out.calls").read_text(), "the dump is saved")
    target.ask("shares 200")
    terminal.send("\x03")
    terminal.wait_for("\\_ heavy", terminal.out)
    terminal.wait()


@pytest.mark.parametrize("flags, status, message", [
    (["-f", "0"], 2, "10000"), (["-t", "101"], 2, "percentage"), (["--format", "paje"], 2, "folded"),
    (["--sampler", "gdb"], 2, "ptrace"), (["-d", "/nowhere/out"], 1, "cannot write /nowhere/out"),
    (["-o", "/nowhere/out"], 1, "cannot write /nowhere/out"), (["1"], 2, "both a process and a command"),
])
def test_bad_input_is_refused_before_the_start(lab, flags, status, message):
    sonde = lab.sonde("profile", *flags, "--", "touch", "started", status=status)
    assert message in sonde.stderr and "attached" not in sonde.stderr
    assert not (lab.folder / "started").exists()


def test_a_command_that_cannot_run_leaves_no_dump(lab):
    assert "cannot run ./absent" in lab.sonde("profile", "-d", "out.calls", "--", "./absent", status=1).stderr
    assert not (lab.folder / "out.calls").exists()
