"""Stacks are whole and weigh what they should, with either sampler. Shares are of CPU time that the target itself
measures out, so load on the machine changes only how many pauses they rest on."""

import os
import re
import shutil
from pathlib import Path

import pytest

from processes import descendants_of, threads_of, wait_until
from profiling import Report, attach, both_samplers, launch, profile

KERNEL_HEADERS = "/usr/include/x86_64-linux-gnu"


@pytest.fixture
def burner(lab):
    return lab.target(lab.compile("burner.c"))


@both_samplers
def test_shares_and_inlined_frames(lab, burner, sampler):
    report = profile(lab, burner, sampler, "shares 600")
    assert report.data["sampler"] == sampler
    assert 540 <= report.data["samples"] <= 720
    assert report.share("main;perform;shares;heavy;burn") == pytest.approx(0.75, abs=0.1), report
    assert report.share("main;perform;shares;light;burn") == pytest.approx(0.25, abs=0.1), report
    assert report.share("burn;inlined_loop") > 0.8, report


@both_samplers
@pytest.mark.parametrize("work, path", [
    ("in_handler 100", ["main;perform;in_handler", "[signal];handler;burn"]),
    ("in_vdso 200", ["main;perform;in_vdso"]),
    ("tiny_calls 200", ["main;perform;tiny_calls"]),
    ("deep 300", ["main;perform;deep;recurse;recurse", "recurse;burn"]),
    ("huge_frame 300", ["main;perform;huge_frame;burn"]),
    ("coroutine 200", ["plain;burn"]),
])
def test_awkward_stacks_are_whole_or_marked(lab, burner, sampler, work, path):
    report = profile(lab, burner, sampler, work)
    assert report.share(*path) > 0.7, report
    assert report.share(*path) + report.share("[cut]") > 0.9, report
    assert report.share("[cut]") == report.data["cut"] / report.data["samples"]
    assert sampler == "perf" or report.data["cut"] == 0, report


@both_samplers
def test_a_stack_too_deep_is_cut(lab, burner, sampler):
    report = profile(lab, burner, sampler, "too_deep 150")
    assert report.share("[cut];recurse") > 0.85, report


def test_a_low_rate(lab, burner):
    assert profile(lab, burner, "ptrace", "plain 500", "-f", 20).share("plain;burn") > 0.7


def test_stubs_and_the_vdso_have_names(lab, burner):
    assert profile(lab, burner, "perf", "tiny_calls 300").share("tiny_calls;strlen@plt") > 0
    functions = profile(lab, burner, "perf", "in_vdso 100").data["functions"]
    assert any(function["module"] == "[vdso]" for function in functions)


@both_samplers
def test_kernel_time_is_shown_where_it_is_spent(lab, burner, sampler):
    calls = profile(lab, burner, sampler, "in_calls 600")
    assert calls.data["kernel"] / calls.data["samples"] == pytest.approx(0.5, abs=0.2), calls
    assert calls.share("main;perform;in_calls", "read;[kernel]") > 0.3, calls
    faults = profile(lab, burner, sampler, "in_faults 300")
    assert faults.share("in_faults", "[kernel]") > 0.3, faults


@both_samplers
def test_new_threads(lab, burner, sampler):
    report = profile(lab, burner, sampler, "threads 200")
    samples = {thread["name"]: thread["samples"] for thread in report.data["threads"]}
    assert samples["one"] == pytest.approx(200, abs=50)
    assert samples['<"t;\n\033[1m&'] == pytest.approx(200, abs=50)


@both_samplers
def test_time_of_threads_too_short_to_catch_is_counted(lab, burner, sampler):
    assert profile(lab, burner, sampler, "short_threads 300").data["samples"] == pytest.approx(300, abs=60)


def test_a_crowd_in_which_no_thread_runs_for_a_whole_period(lab, burner):
    os.sched_setaffinity(burner.pid, [min(os.sched_getaffinity(0))])
    burner.ask(f"crowd {16 * os.cpu_count()}")
    sonde = attach(lab, burner, "perf", "-f", 25)
    tids = set(threads_of(burner.pid)) - {burner.pid}

    def run_ns(tid):
        return int(Path(f"/proc/{tid}/schedstat").read_text().split()[0])

    for tid, before in [(tid, run_ns(tid)) for tid in tids]:
        wait_until(lambda: run_ns(tid) > before + 12_000_000, "each thread has run")
    report = Report(sonde.interrupt().json())
    assert report.share("jostle") > 0.6, report


@both_samplers
def test_children_only_with_follow(lab, burner, sampler):
    followed = profile(lab, burner, sampler, "in_child 200", "--follow")
    assert followed.share("in_child;plain") > 0.25 and followed.share("main;perform;shares") > 0.25, followed
    assert profile(lab, burner, sampler, "in_child 1").data["samples"] < 30


@both_samplers
def test_a_library_that_is_loaded_later(lab, sampler):
    library = lab.compile("burner.c", "-shared", "-fPIC", name="libburner.so")
    target = lab.target(lab.compile("burner.c"), env={"LIBRARY": str(library)})
    report = profile(lab, target, sampler, "in_library 400")
    assert report.share("main;perform;in_library;burn") > 0.75, report
    assert str(library) in [function["module"] for function in report.data["functions"]]


@both_samplers
@pytest.mark.parametrize("flag", ["-O0", "-O2"])
def test_sleepers_have_whole_stacks(lab, sampler, flag):
    target = lab.target(lab.compile("burner.c", flag))
    target.ask("nap 1")
    report = Report(attach(lab, target, sampler, "-r", "--duration", "200ms").wait().json())
    assert report.share("napper;epoll_wait;[sleeping in epoll_wait]") == pytest.approx(0.5, abs=0.1), report
    assert report.share("main", "[sleeping in read]") == pytest.approx(0.5, abs=0.1), report
    assert report.data["cut"] == 0, report


@both_samplers
def test_a_first_thread_that_has_ended_takes_no_time(lab, sampler):
    report = launch(lab, sampler, lab.compile("burner.c"), "first_thread_ends", 300, flags=["-r"])
    heir, = [thread["samples"] for thread in report.data["threads"] if thread["name"] == "heir"]
    assert heir > 0.65 * report.data["samples"], report
    assert report.share("clone3;start_thread;worker") > 0.5, report


@pytest.mark.parametrize("compiler, flags", [
    ("clang", []), ("gcc", ["-static"]), ("gcc", ["-O0", "-no-pie"]),
    ("gcc", ["-fno-asynchronous-unwind-tables", "-g0"]),
    ("musl-gcc", ["-idirafter", "/usr/include", "-idirafter", KERNEL_HEADERS]),
])
def test_other_builds(lab, compiler, flags):
    report = launch(lab, "ptrace", lab.compile("burner.c", *flags, compiler=compiler), "plain", 150, status=7)
    assert report.share("plain;burn") > 0.8 and report.data["cut"] < 0.1 * report.data["samples"], report


def test_stripped_code_is_grouped_by_function(lab):
    report = launch(lab, "perf", lab.compile("burner.c", "-s"), "plain", 200, status=7)
    hottest = report.data["functions"][0]
    assert re.fullmatch(r"burner\+0x[0-9a-f]+", hottest["name"]) and hottest["self"] > 0.85 * report.data["samples"]


@both_samplers
def test_a_replaced_binary_in_a_sandbox(lab, sampler):
    program = shutil.copy(lab.compile("burner.c"), lab.folder / "gone")
    target = lab.target(program)
    program.unlink()
    shutil.copy("/bin/true", program)
    target.ask("sandbox 0")
    assert profile(lab, target, sampler, "plain 150").share("main;perform;plain;burn") > 0.85


@both_samplers
def test_a_process_in_other_namespaces(lab, sampler):
    script = f"mount -t tmpfs none /mnt && cp {lab.compile('burner.c')} /mnt/inside && exec /mnt/inside"
    outer = lab.target("unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script)
    pid, = descendants_of(outer.pid)
    sonde = lab.attach("profile", pid, "--sampler", sampler, "-f", 999, "--format", "json")
    outer.ask("plain 150")
    report = Report(sonde.interrupt().json())
    assert report.share("main;perform;plain;burn") > 0.85 and report.data["threads"][0]["tid"] == pid, report


@pytest.mark.once
@both_samplers
def test_stripped_go(lab, sampler):
    report = launch(lab, sampler, lab.compile("burner.go", "-ldflags=-s -w"))
    assert report.share("runtime.main;main.main;main.churn") > 0.2, report
    assert report.data["cut"] < 0.05 * report.data["samples"], report


@pytest.mark.once
@both_samplers
def test_python_is_whole(lab, sampler):
    script = "import json\nfor _ in range(300): json.loads(json.dumps([{str(n): n / 3} for n in range(1000)]))"
    report = launch(lab, sampler, "/usr/bin/python3.11", "-c", script)
    assert report.share("Py_BytesMain") > 0.85 and report.data["cut"] <= 0.01 * report.data["samples"], report


@pytest.mark.once
def test_node_has_the_names_of_its_perf_map(lab):
    script = """function hot(n) { let x = 0; while (n--) x = (x * 3 + n) | 0; return x }
        console.log("ready")
        process.stdin.on("data", () => { for (let i = 0; i < 200; i++) hot(1e6); console.log("done") })"""
    target = lab.target(shutil.which("node"), "--perf-basic-prof", "-e", script)
    try:
        report = profile(lab, target, "auto", "")
    finally:
        Path(f"/tmp/perf-{target.pid}.map").unlink()
    assert re.search(r"hot \[eval\]", report.data["functions"][0]["name"]), report
    assert report.share("node::Start") > 0.5, report
