"""Sampling leaves the target alone, whatever happens to sonde."""

import os
import signal

import pytest

from guest import Guest
from processes import read_status, threads_of, wait_until
from profiling import Report, attach, both_samplers, profile
from snapshot import Snapshot


@pytest.fixture
def burner(lab):
    return lab.target(lab.compile("burner.c"))


def switches(pid, tid):
    status = read_status(pid, tid)
    return status["voluntary_ctxt_switches"], status["nonvoluntary_ctxt_switches"]


@both_samplers
def test_sleepers_are_never_woken(lab, burner, sampler):
    burner.ask("nap 40")
    sleepers = threads_of(burner.pid)
    sleepers.remove(burner.pid)
    wait_until(lambda: all(read_status(burner.pid, tid)["State"][0] == "S" for tid in sleepers), "all sleep")
    before, snapshot = [switches(burner.pid, tid) for tid in sleepers], Snapshot(burner.pid)
    report = profile(lab, burner, sampler, "plain 200", "-r")
    assert report.share("napper", "[sleeping in epoll_wait]") == pytest.approx(40 / 41, abs=0.02), report
    assert [switches(burner.pid, tid) for tid in sleepers] == before
    snapshot.assert_restored()


@pytest.mark.parametrize("work", ["fidget 200", "signals 300"])
def test_no_call_is_interrupted_and_no_signal_lost(lab, burner, work):
    assert profile(lab, burner, "ptrace", work, "-f", 10000).share(work.split()[0]) > 0.7
    burner.finish()


@pytest.mark.parametrize("flags", [[], ["-r"]])
def test_no_time_out_is_stretched(lab, burner, flags):
    sonde = attach(lab, burner, "ptrace", "-f", 2000, *flags)
    assert int(burner.ask("time_outs 480")) <= 1  # of 12: on an overloaded machine, a pause can meet the end of one
    burner.expect("done")
    assert Report(sonde.interrupt().json()).share("time_outs") > 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_sonde_killed_or_stopped(lab, burner, number):
    for _ in range(4):
        sonde = attach(lab, burner, "ptrace", "-f", 10000)
        assert burner.ask("signals 20") == "done"
        burner.send("signals 120")
        os.killpg(sonde.pid, number)
        burner.expect("done")
        wait_until(lambda: read_status(burner.pid)["TracerPid"] == "0", "the target is let go")
    burner.finish()


@both_samplers
def test_time_while_sonde_is_stopped_is_not_made_up(lab, burner, sampler):
    """The thread changes processor, so the kernel never gets to tell what the first one's ring lost."""
    processors = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(burner.pid, processors[:1])
    sonde = attach(lab, burner, sampler, "-f", 5000)
    sonde.signal(signal.SIGSTOP)
    wait_until(lambda: read_status(sonde.pid)["State"][0] == "T", "sonde stops")
    burner.ask("shares 700")
    os.sched_setaffinity(burner.pid, processors[-1:])
    sonde.signal(signal.SIGCONT)
    burner.ask("plain 150")
    report = Report(sonde.interrupt().json())
    assert report.data["dropped"] > 2500 and report.share("[kernel]") < 0.2, report
    assert report.share("plain") * report.data["samples"] < 1000, report


def test_a_stopped_target_stays_stopped(lab, burner):
    sonde = attach(lab, burner, "ptrace", "-f", 10000, "-r")
    burner.send("plain 400")
    wait_until(lambda: read_status(burner.pid)["State"][0] == "R", "it runs")
    burner.signal(signal.SIGSTOP)
    wait_until(lambda: read_status(burner.pid)["State"][0] == "T", "it stops")
    sonde.interrupt()
    report = Report(attach(lab, burner, "ptrace", "-r", "--duration", "50ms").wait().json())
    assert report.share("main") == 1, report
    assert read_status(burner.pid)["State"][0] == "T"
    burner.signal(signal.SIGCONT)
    burner.expect("done")


@both_samplers
def test_the_report_comes_when_the_target_is_killed(lab, burner, sampler):
    sonde = attach(lab, burner, sampler)
    burner.ask("plain 150")
    burner.send("plain 100000")
    burner.signal(signal.SIGKILL)
    assert Report(sonde.wait().json()).share("plain;burn") > 0.8
    assert "has ended" in sonde.stderr


@pytest.mark.once
def test_debians_kernel_gets_ptrace_even_under_yama(lab):
    guest = Guest(lab)
    guest.install(lab.sonde_path)
    guest.install(lab.compile("burner.c"))
    guest.step("perf", "user sonde profile --sampler perf -- burner plain 1")
    guest.step("yama", "sysctl kernel.yama.ptrace_scope=1")
    guest.step("auto", "user sonde profile -t 1 -- burner plain 500")
    guest.step("child", "user sonde profile -t 1 --follow -- burner in_child 500")
    outcomes = guest.run()
    assert outcomes["perf"].status == 1 and "perf_event_paranoid" in outcomes["perf"].output
    for name in "auto", "child":
        assert outcomes[name].status == 7 and "with ptrace" in outcomes[name].output
        assert "\\_ plain (" in outcomes[name].output
