"""Frames that are left without a return, or returned to from another stack."""

import pytest

from patching import compile_as, launch, trace
from processes import read_status


@pytest.mark.parametrize("how", ["gcc", "gcc -D_FORTIFY_SOURCE=2", "gcc -static", "musl-gcc", "musl-gcc -static"])
@pytest.mark.parametrize("way", ["plain", "signal", "far", "near"])
def test_a_long_jump_unwinds_frames(lab, how, way):
    report = trace(lab, compile_as(lab, "jumps.c", how), f"{way} 20", "dive", "after", "on_signal", tree=True)
    assert report["dive"]["calls"] == report["dive"]["unwound"] == 60
    assert report.depths("dive") == {0, 1, 2} and report.depths("after") == {0}
    assert way == "plain" or (report["on_signal"]["unwound"], report.depths("on_signal")) == (20, {3})


@pytest.mark.parametrize("way", ["plain", "far", "near"])
def test_a_long_jump_through_a_probed_c_library(lab, way):
    report = trace(lab, compile_as(lab, "jumps.c", "gcc -D_FORTIFY_SOURCE=2"), f"{way} 20", "*", "libc:*", tree=True)
    report.assert_returned(catcher=20, after=20)
    assert report["dive"]["unwound"] == 60 and len(report.depths("after")) == 1


@pytest.mark.once
def test_memory_stays_flat_over_many_jumps(lab):
    target = lab.target(compile_as(lab, "jumps.c", "gcc"))
    sonde = lab.attach("calls", "-p", target.pid, "-F", "dive", "--summary", "--format", "json")
    sizes = []
    for _ in range(2):
        for _ in range(100):
            target.ask("plain 1000")
        sizes.append(int(read_status(sonde.pid)["RssAnon"].split()[0]))
    assert sonde.interrupt().json()["functions"][0]["unwound"] > 300000
    assert sizes[1] - sizes[0] < 1024
    target.finish()


@pytest.mark.once
@pytest.mark.parametrize("how", ["g++", "g++ -O0", "g++ -static", "g++ -fno-pie -no-pie", "clang++", "clang++ -Os"])
def test_an_exception_runs_destructors_and_unwinds_frames(lab, how):
    program = compile_as(lab, "throws.cc", how)
    report = trace(lab, program, "run 20", "dive", "rethrower", "after", "Guard::~Guard", "app::twice", tree=True)
    assert [report[name]["unwound"] for name in ("dive", "rethrower")] == [60, 20]
    assert report.depths("after") == {0} and report.depths("Guard::~Guard()") == {2, 3, 4}
    assert [totals["calls"] for name, totals in report.functions.items() if "app::twice<" in name] == [20, 20]
    report = trace(lab, program, "run 20", "*:*")
    report.assert_returned(catcher=20, after=20)
    assert report["dive"]["unwound"] == 60


@pytest.mark.once
def test_a_rust_panic_unwinds_frames(lab):
    report = trace(lab, lab.compile("patching/panics.rs", "-O"), "20", "*")
    assert [report["panics::risky"][key] for key in ("calls", "unwound")] == [20, 10]


@pytest.mark.parametrize("how", ["gcc", "gcc -DBY_HAND", "gcc -DBY_LONGJMP"])
@pytest.mark.parametrize("place", ["outside", "inside", "threads"])
@pytest.mark.parametrize("patterns", [["body", "step", "leaf", "resume"], ["*", "libc:*"]], ids=["few", "all"])
def test_a_coroutine_pairs_with_its_own_entry(lab, how, place, patterns):
    report = trace(lab, compile_as(lab, "coroutines.c", how), f"{place} 10", *patterns, tree=True)
    report.assert_returned(body=4, step=40, leaf=40, resume=44)
    assert len(report.depths("leaf")) == 1


@pytest.mark.once
def test_ruby_fibers(lab):
    script = "all = 5.times.map { Fiber.new { 20.times { |i| Fiber.yield i } } }; p 21.times.map { all.map(&:resume) }"
    report = launch(lab, ["ruby", "--disable-gems", "-e", script], "libruby:*")
    assert report["rb_vm_exec"]["calls"] >= 100
    assert not [name for name, totals in report.functions.items() if totals["unwound"] > 5]


@pytest.mark.parametrize("how", ["gcc -fexceptions", "gcc -fexceptions -static", "musl-gcc", "musl-gcc -static"])
@pytest.mark.parametrize("way, count", [("block", 60), ("spin", 10)])
def test_cancellation_runs_every_clean_up(lab, how, way, count):
    report = trace(lab, compile_as(lab, "cancel.c", how), f"{way} {count}", "*:*", may_lose=True)
    assert report.lost or report.calls("clean_up") == [2 * count]


@pytest.mark.parametrize("how", ["musl-gcc", "musl-gcc -static"])
def test_a_thread_that_unmaps_its_own_stack(lab, how):
    assert trace(lab, compile_as(lab, "cancel.c", how), "detached 50", "*:*").calls("leave") == [50]
