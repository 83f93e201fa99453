"""Kernel settings and set-ID programs that get in sonde's way. They exist only inside a guest."""

import re

import pytest

from guest import Guest

pytestmark = pytest.mark.once


@pytest.fixture
def guest(lab):
    guest = Guest(lab)
    guest.install(lab.sonde_path)
    guest.install(lab.compile("guarded.c"))
    guest.step("target", "target guarded")
    return guest


def check(outcome, status, *patterns):
    assert outcome.status == status and all(re.search(each, outcome.output) for each in patterns), outcome


def test_yama_and_perf_event_paranoid(guest):
    guest.step("paranoid", "sysctl kernel.perf_event_paranoid=3; user sonde doctor")
    guest.step("relaxed", "sysctl kernel.perf_event_paranoid=2; user sonde doctor")
    guest.step("kernel-thread", "sonde doctor -p 2")
    guest.step("hidden", "mount -o remount,hidepid=2 /proc; user sonde doctor -p 1")
    for scope in range(4):
        guest.step(f"user-{scope}", f"sysctl kernel.yama.ptrace_scope={scope}; user sonde doctor -p $pid")
        guest.step(f"root-{scope}", "sonde doctor -p $pid")
    seen = guest.run()

    check(seen["paranoid"], 0, "limited +perf events +kernel.perf_event_paranoid is 3", "perf_event_paranoid=2")
    check(seen["relaxed"], 0, "ok +perf events")
    check(seen["kernel-thread"], 1, r"BLOCKED +attach .*\(kthreadd\): it is a kernel thread")
    check(seen["hidden"], 1, "another user, and /proc hides it", "sudo")
    for allowed in "user-0", "root-0", "root-1", "root-2":
        check(seen[allowed], 0, "ok +ptrace", "ok +attach")
    check(seen["user-1"], 1, "limited +ptrace", "BLOCKED +attach .*ptrace_scope is 1", "sonde calls -- guarded",
          "sudo sysctl kernel.yama.ptrace_scope=0")
    check(seen["user-2"], 1, "BLOCKED +ptrace", "BLOCKED +attach .*ptrace_scope is 2", "run with sudo")
    assert "launch it" not in seen["user-2"].output
    for anyone in "user-3", "root-3":
        check(seen[anyone], 1, "BLOCKED +attach .*ptrace_scope is 3", "reboot")


def test_no_writes_to_code_and_no_cycle_counter(guest):
    guest.step("doctor", "sysctl kernel.yama.ptrace_scope=0; user sonde doctor -p $pid")
    seen = guest.run("proc_mem.force_override=never tsc=unstable")
    check(seen["doctor"], 1, "BLOCKED +patching", "BLOCKED +probe .*/proc/PID/mem", "proc_mem.force_override=always",
          "limited +clock")


def test_set_id_programs(guest):
    for kind in "ug":
        guest.step(kind, f"cp /usr/local/bin/guarded {kind}; chmod {kind}+s {kind}; target ./{kind}\n"
                         "user sonde doctor -p $pid")
    seen = guest.run()
    check(seen["u"], 1, "BLOCKED +attach .*set-user-ID.* root", "sudo")
    check(seen["g"], 1, "BLOCKED +attach .*runs with group 0, and sonde with group 65534", "sudo")


def test_calls_under_yama(guest, lab):
    guest.install(lab.compile("obedient.c"))
    calls = "user sonde calls --summary --format json -F tick"
    words = "/usr/local/bin/obedient work 1 fork 20 vfork 150 spawn 4000 quit 3"
    guest.step("attach", "sysctl kernel.yama.ptrace_scope=1; user sonde calls -p $pid --duration 10ms")
    guest.step("root", "sonde calls -p $pid --duration 10ms")
    guest.step("launch", f"{calls} -- {words}")
    guest.step("follow", f"{calls} --follow -- {words}")
    guest.step("set-id", "cp /usr/local/bin/obedient s; chmod u+s s; user sonde calls -- ./s quit 3")
    seen = guest.run()
    check(seen["attach"], 1, "ptrace_scope is 1", "sonde calls -- guarded")
    check(seen["root"], 0, "sonde: attached")
    check(seen["launch"], 3, '"calls": 1,', '"lost": 0')
    check(seen["follow"], 3, '"calls": 4321,', '"lost": 0')
    check(seen["set-id"], 1, "gains privileges", "sudo")
