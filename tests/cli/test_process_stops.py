"""Getting in and out: the target cannot tell, whatever it is doing and whatever becomes of sonde."""

import itertools
import os
import signal

import pytest

from processes import read_status, threads_of, wait_until
from snapshot import mappings_of
from trial import SUMMARY, Trial, counts, leftovers, state_of, wait_until_idle


def busy(lab, *works):
    plugin = lab.compile("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    return Trial(lab, lab.compile("busy.c", "-mavx"), *works, env={"PLUGIN": str(plugin)})


def obedient(lab, *words):
    return Trial(lab, lab.compile("obedient.c"), *words)


def visit(lab, trial, *arguments, times=1):
    for _ in range(times):
        lab.sonde("calls", "-p", trial.pid, "--summary", "--duration", "2ms", *arguments)


def rest(trial):
    assert trial.ask("rest").startswith("0 faults")


def start_dying(lab, trial, step, number):
    shim = lab.compile("dying.c", "-shared", "-fPIC")
    return lab.start_sonde("calls", "-p", trial.pid, "--summary", "--duration", "1ms",
                           env={"LD_PRELOAD": str(shim), "DYING": f"{step} {int(number)}"})


@pytest.mark.once
def test_killed_with_its_keeper_at_any_step(lab):
    trial = busy(lab, "compute")
    for step in itertools.count(1, 1 if os.environ.get("SONDE_EVERY_STEP") else 7):
        trial.ask("go")
        sonde = start_dying(lab, trial, step, signal.SIGKILL).wait(None)
        sonde.end()
        rest(trial)
        if sonde.status == 0:
            break
        assert sonde.status == -signal.SIGKILL, sonde
        if step % 4:
            lab.sonde("clean", "-p", trial.pid)
        else:
            visit(lab, trial)
        trial.assert_restored()
    assert step > 80
    trial.conclude()


@pytest.mark.once
@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_stopped_at_any_step(lab, number):
    trial = busy(lab, "compute", "sleepers")
    for step in itertools.count(3, 37):
        trial.ask("go")
        sonde = start_dying(lab, trial, step, number)
        wait_until(lambda: not sonde.running() or state_of(sonde.pid) == "T", "sonde has stopped or ended")
        stopped = sonde.running()
        rest(trial)
        assert {read_status(trial.pid, tid)["TracerPid"] for tid in threads_of(trial.pid)} == {"0"}
        sonde.signal(signal.SIGCONT)
        sonde.wait()
        trial.assert_restored()
        if not stopped:
            break
    assert step > 80
    trial.conclude()


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_a_target_that_waits_for_sonde_gives_up(lab, number):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    sonde.signal(number)
    trial.ask("work 2000000")
    trial.ask(f"load {lab.compile('plugin.c', '-shared', '-fPIC', name='libplugin.so')}")
    trial.ask("unload")
    if number == signal.SIGKILL:
        assert "is restored" in lab.sonde("clean", "-p", trial.pid).stderr
    else:
        assert f"another sonde, whose pid is {sonde.pid}" in lab.sonde("clean", "-p", trial.pid, status=1).stderr
        sonde.signal(signal.SIGCONT)
        assert sonde.interrupt().json()["lost"] > 0
    trial.conclude()


def test_clean_restores_the_children_too(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("child")
    sonde.signal(signal.SIGKILL)
    sonde.wait(-signal.SIGKILL)
    assert lab.sonde("clean", "-p", trial.pid).stderr.count("is restored") == 2
    assert "nothing of sonde's" in lab.sonde("clean", "-p", trial.pid).stderr
    trial.ask("work 5")
    trial.conclude()


def test_numbered_signals_arrive_once_each(lab):
    trial = busy(lab, "signals")
    trial.ask("go")
    visit(lab, trial, times=8)
    rest(trial)
    trial.conclude()


def test_a_stopped_target_stays_stopped(lab):
    trial = obedient(lab, "crowd", "3")

    def wait_until_stopped():
        wait_until(lambda: {read_status(trial.pid, tid)["State"][0] for tid in threads_of(trial.pid)} == {"T"},
                   "every thread is stopped")

    trial.process.signal(signal.SIGSTOP)
    wait_until_stopped()
    trial.send("stir")
    sonde = trial.count("-F", "tick")
    wait_until_stopped()
    assert trial.process.stdout == "ready\n"
    trial.process.signal(signal.SIGCONT)
    trial.process.line()
    trial.process.signal(signal.SIGTSTP)
    wait_until_stopped()
    assert counts(sonde.interrupt()) == {"tick": 30}
    wait_until_stopped()
    trial.process.signal(signal.SIGCONT)
    trial.ask("stir")
    trial.conclude()


def test_stopping_both_sonde_and_its_target_loses_nothing(lab):
    """As Ctrl-Z does to a command."""
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    sonde.signal(signal.SIGSTOP)
    trial.send("work 2000000")
    wait_until(lambda: "futex" in open(f"/proc/{trial.pid}/wchan").read(), "the target waits for room")
    trial.process.signal(signal.SIGSTOP)
    lab.run("sleep", "0.6")  # longer than its patience
    trial.process.signal(signal.SIGCONT)
    wait_until_idle(trial.pid)
    sonde.signal(signal.SIGCONT)
    trial.process.line()
    assert counts(sonde.interrupt()) == {"tick": 2000000}
    trial.conclude()


def test_no_sleeper_sees_eintr(lab):
    trial = busy(lab, "sleepers")
    visit(lab, trial, times=3)
    visit(lab, trial, "-F", "libc:epoll_*", "-F", "libc:sem*", "-F", "libc:recv", "-F", "libc:*nanosleep",
          "-F", "libc:*sigtimedwait", "-F", "libc:ppoll")
    rest(trial)
    trial.conclude()


def test_detach_while_blocked_in_a_probed_function(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "await_line", "-F", "libc:read")
    assert trial.ask("block") == "blocking"
    wait_until_idle(trial.pid)
    row, = (row for row in sonde.interrupt().json()["functions"] if row["name"] == "await_line")
    assert (row["calls"], row["open"]) == (1, 1)
    trial.assert_restored()
    assert trial.ask("41") == "42"
    trial.conclude()


def test_attach_during_malloc_dlopen_vectors_and_thread_creation(lab):
    """The soak does this a thousand times."""
    trial = busy(lab, "malloc", "dlopen", "vectors", "threads", "sleepers")
    trial.ask("go")
    visit(lab, trial, "-F", "*", "-F", "libc:malloc", "-F", "libc:free", "-F", "libc:pthread_*", "-F", "plugin:*",
          times=6)
    rest(trial)
    lab.sonde("clean", "-p", trial.pid)
    trial.conclude()


@pytest.mark.parametrize("follow", [(), ("--follow",)])
def test_attach_and_detach_while_children_start(lab, follow):
    trial = busy(lab, "spawn", "fork")
    trial.ask("go")
    visit(lab, trial, "-F", "mix", *follow, times=8)
    rest(trial)
    lab.sonde("clean", "-p", trial.pid)
    trial.conclude()


@pytest.mark.parametrize("clock", ["cycles", "monotonic"])
def test_reentry_on_a_small_signal_stack(lab, clock):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick", env={"SONDE_CLOCK": clock})
    assert trial.ask("reenter 2000") == "0"
    assert counts(sonde.interrupt()) == {"tick": int(trial.process.wait_for("ticks").split()[1])}
    trial.conclude()


def test_attaching_again_adds_nothing(lab):
    trial = obedient(lab)
    mappings = mappings_of(trial.pid)
    for round in range(1, 5):
        sonde = trial.count("-F", "tick")
        trial.ask(f"work {round}")
        assert counts(sonde.interrupt()) == {"tick": round}
        assert mappings_of(trial.pid) == mappings
    trial.conclude()


def test_a_second_sonde_is_refused_by_name(lab):
    trial = obedient(lab)
    first = trial.count("-F", "tick")
    assert f"another sonde, whose pid is {first.pid}" in lab.sonde("calls", "-p", trial.pid, status=1).stderr
    trial.ask("work 9")
    assert counts(first.interrupt()) == {"tick": 9}
    trial.conclude()


def test_of_sondes_that_start_together_one_gets_in(lab):
    trial = obedient(lab, "crowd", "8")
    sondes = [lab.start_sonde("calls", "-p", trial.pid, "-F", "tick", *SUMMARY) for _ in range(4)]
    said = [each.wait_for("sonde") for each in sondes]
    winner, = (each for each, line in zip(sondes, said) if "attached" in line)
    assert sum(f"whose pid is {winner.pid}" in line for line in said) == 3, said
    trial.ask("stir")
    assert counts(winner.interrupt()) == {"tick": 80}
    trial.conclude()


def test_gdb_comes_and_goes_during_a_trace(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("work 3")
    assert " in main " in lab.run("gdb", "-nx", "-batch", "-p", trial.pid, "-ex", "backtrace").stdout
    trial.ask("work 4")
    assert counts(sonde.interrupt()) == {"tick": 7}
    trial.conclude()


def test_a_tracer_that_stays_leaves_the_probes_for_clean(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("work 3")
    gdb = lab.start("gdb", "-nx", "-q", "-p", trial.pid, "-ex", "echo holding\\n")
    gdb.wait_for("holding", gdb.out)
    assert counts(sonde.interrupt(1)) == {"tick": 3}
    assert "(gdb)" in sonde.stderr and f"sonde clean -p {trial.pid}" in sonde.stderr
    gdb.finish()
    trial.ask("work 4")
    assert leftovers(trial.pid)
    lab.sonde("clean", "-p", trial.pid)
    trial.conclude()
