"""Programs of every build, behind defences, at their limits and in containers: traced, or refused with the reason."""

import json
import resource
import shutil
import signal

import pytest

from processes import threads_of
from trial import SUMMARY, Trial, assert_pristine, children_of, counts

BUILDS = {"static": ("gcc", "-static"), "static-pie": ("gcc", "-static-pie"), "no-pie": ("gcc", "-no-pie"),
          "musl": ("musl-gcc",), "musl-static": ("musl-gcc", "-static")}


def obedient(lab, *words, **how):
    return Trial(lab, lab.compile("obedient.c"), *words, **how)


def refusal(lab, trial, *arguments, **how):
    return lab.sonde("calls", "-p", trial.pid, "-F", "tick", *arguments, status=1, **how).stderr


def assert_counts(trial, *arguments, **how):
    sonde = trial.count("-F", "tick", *arguments, **how)
    trial.ask("work 12")
    assert counts(sonde.interrupt()) == {"tick": 12}
    return sonde


@pytest.mark.parametrize("kind", BUILDS)
def test_every_build(lab, kind):
    program = lab.compile("obedient.c", *BUILDS[kind][1:], compiler=BUILDS[kind][0])
    trial = Trial(lab, program)
    sonde = trial.count()
    for line in "work 1000", "threads 50", "fork 7", "vfork 7":
        trial.ask(line)
    assert counts(sonde.interrupt())["tick"] == 1100
    trial.conclude()
    sonde = lab.sonde("calls", *SUMMARY, "--follow", "--", program, "work", 1000, "threads", 50, "fork", 7, "vfork", 7,
                      "quit", 5, status=5)
    assert counts(sonde)["tick"] == 1121


def test_no_libc(lab):
    program = lab.compile("freestanding.c", "-static", "-nostdlib", "-fno-stack-protector")
    trial = Trial(lab, program)
    sonde = trial.count("-F", "tick")
    assert trial.ask("four") == "FOUR"
    assert counts(sonde.interrupt()) == {"tick": 5}
    trial.conclude()
    assert lab.sonde("calls", "-o", "report", "--", program, status=7).stdout == "ready\n"


def test_32_bit_and_go_are_refused(lab):
    narrow, go = lab.compile("obedient.c", "-m32", "-w", name="narrow"), lab.compile("idle.go")
    for program, reason in (narrow, "32-bit"), (go, "written in Go"):
        trial = Trial(lab, program)
        assert reason in refusal(lab, trial)
        trial.conclude()
        launch = lab.sonde("calls", "--", program, status=1)
        assert reason in launch.stderr and launch.stdout == ""


@pytest.mark.parametrize("root", [False, pytest.param(True, marks=pytest.mark.root)])
def test_a_filter_that_kills_is_refused(lab, root):
    trial = obedient(lab, "sandbox", "deadly")
    said = refusal(lab, trial, root=root)
    assert "seccomp" in said and "sonde profile" in said
    trial.ask("work 3")
    trial.conclude()


def test_force_goes_in_under_a_filter(lab):
    trial = obedient(lab, "sandbox", "mild")
    assert "--force" in refusal(lab, trial)
    assert_counts(trial, "--force")
    trial.conclude()


def test_a_filter_during_the_trace_ends_it(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("work 3")
    assert trial.ask("sandbox deadly") == "0"
    trial.ask("work 1000000")
    assert counts(sonde.wait()) == {"tick": 3} and "seccomp" in sonde.stderr
    assert "must stay" in lab.sonde("clean", "-p", trial.pid).stderr
    trial.conclude(mappings=False)


def test_a_filter_while_sonde_is_dead(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    sonde.signal(signal.SIGKILL)
    sonde.wait(-signal.SIGKILL)
    trial.ask("sandbox deadly")
    trial.ask("work 1000000")
    lab.sonde("clean", "-p", trial.pid)
    trial.conclude(mappings=False)


@pytest.mark.once
def test_a_filter_that_comes_while_sonde_plans(lab):
    trial = obedient(lab)
    shim = lab.compile("dying.c", "-shared", "-fPIC")
    sonde = lab.start_sonde("calls", "-p", trial.pid, env={"LD_PRELOAD": str(shim), "DYING": "1 0"})
    sonde.wait_for("paused")
    trial.ask("sandbox deadly")
    assert "seccomp" in sonde.finish(1).stderr
    trial.ask("work 3")
    trial.conclude()


def test_an_unfollowed_child_with_a_filter(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("child")
    trial.ask("sandbox deadly")
    trial.ask("work 1000")
    assert "stays mapped" in sonde.interrupt().stderr
    trial.ask("work 1000")
    trial.conclude()


def test_force_stays_on_under_a_new_filter(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick", "--force")
    trial.ask("sandbox mild")
    trial.ask("work 8")
    assert counts(sonde.interrupt()) == {"tick": 8}
    trial.conclude()


@pytest.mark.root
def test_denials_are_told_apart(lab):
    other, undumpable, traced = obedient(lab, user="daemon"), obedient(lab, "dumpable", "0"), obedient(lab)
    gdb = lab.start("gdb", "-nx", "-q", "-p", traced.pid, "-ex", "echo holding\\n")
    gdb.wait_for("holding", gdb.out)
    for trial, *parts in ((other, "another user, daemon", "sudo"), (undumpable, "not dumpable", "PR_SET_DUMPABLE, 1"),
                          (traced, f"already traced by {gdb.pid} (gdb)", "detach")):
        said = refusal(lab, trial)
        assert all(part in said for part in parts), said
    gdb.finish()
    for trial in other, undumpable, traced:
        assert_counts(trial, root=True)
        trial.conclude()


def test_a_target_that_turns_non_dumpable(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("dumpable 0")
    trial.ask("work 8")
    assert counts(sonde.interrupt(1)) == {"tick": 8}
    assert "off, but still in its code" in sonde.stderr and "not dumpable" in sonde.stderr
    trial.ask("work 1000000")
    trial.ask("dumpable 1")
    lab.sonde("clean", "-p", trial.pid)
    trial.conclude()


@pytest.mark.parametrize("follow", [False, True])
def test_a_child_that_turns_non_dumpable_is_mentioned(lab, follow):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick", *["--follow"] * follow)
    trial.ask("child")
    trial.ask("dumpable 0")
    trial.ask("work 8")
    child, = children_of(trial.pid)
    assert f"sonde clean -p {child}" in sonde.interrupt(None).stderr
    assert counts(sonde) == ({"tick": 8} if follow else {})
    trial.ask("dumpable 1")
    lab.sonde("clean", "-p", child)
    assert_pristine(child)
    trial.conclude()


@pytest.mark.root
def test_root_stays_with_a_target_that_drops_privileges(lab):
    trial = obedient(lab, root=True)
    sonde = trial.count("-F", "tick", "--follow", root=True)
    for line in "work 1", "become 65534", "work 20", "spawn 300":
        trial.ask(line)
    assert counts(sonde.interrupt()) == {"tick": 321}
    trial.conclude()


@pytest.mark.parametrize("limit, remedy", [("files", "--nofile"), ("memory", "address space")])
def test_a_target_at_its_limit_is_refused(lab, limit, remedy):
    trial = obedient(lab, "exhaust", limit)
    assert remedy in refusal(lab, trial)
    trial.ask("work 3")
    trial.conclude()


@pytest.mark.parametrize("limit", ["files", "memory"])
def test_a_limit_that_is_reached_during_the_trace(lab, limit):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask(f"exhaust {limit}")
    trial.ask("work 300000")
    assert counts(sonde.interrupt()) == {"tick": 300000}
    trial.conclude()


def test_locked_memory(lab):
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    limit = 8 << 20 if hard < 0 else min(hard, 8 << 20)
    trial = Trial(lab, "prlimit", f"--memlock={limit}", lab.compile("obedient.c"), "lock", "")
    assert "locked memory" in refusal(lab, trial)
    trial.conclude()


@pytest.mark.root
def test_locked_memory_without_a_limit(lab):
    trial = obedient(lab, "lock", "", root=True)
    assert_counts(trial, root=True)
    trial.conclude()


def contained(lab, *words):
    """The program is at a path where the outside has a namesake."""
    (lab.folder / "bin").mkdir()
    shutil.copy("/bin/true", lab.folder / "bin/server")
    script = f'mount -t tmpfs none bin && cp {lab.compile("obedient.c")} bin/server && exec bin/server "$@"'
    trial = Trial(lab, "unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc",
                  "sh", "-c", script, "sh", *words)
    trial.snapshot(*children_of(trial.pid))
    return trial


@pytest.mark.parametrize("root", [False, pytest.param(True, marks=pytest.mark.root)])
def test_a_container_is_traced_from_outside(lab, root):
    trial = contained(lab, "crowd", "2")
    sonde = trial.attach("-F", "tick", "--follow", "--format", "jsonl", root=root)
    for line in "work 1", "stir", "child", "work 3", "exec", "work 4":
        trial.ask(line)
    child, = children_of(trial.pid)
    rows = [row for row in map(json.loads, sonde.interrupt().stdout.splitlines()) if row["event"] in ("call", "enter")]
    assert len(rows) == 28
    assert {(row["pid"], row["tid"]) for row in rows} == {(trial.pid, tid) for tid in threads_of(trial.pid)} | {
        (child, child)}
    assert_pristine(child)
    trial.conclude()


def test_threads_and_children_come_and_go_in_a_container(lab):
    trial = contained(lab)
    sonde = trial.count("-F", "tick", "--follow")
    for line in ["threads 500", "fork 100000", "vfork 5", "spawn 5"] * 10:
        trial.ask(line)
    assert counts(sonde.interrupt()) == {"tick": 10 * 101015}
    trial.conclude()


def test_a_command_is_followed_into_a_container(lab):
    words = ["threads", "100", "fork", "200000"] * 3
    sonde = lab.sonde("calls", "-F", "tick", "--follow", *SUMMARY, "--", "unshare", "--user", "--map-root-user",
                      "--pid", "--fork", lab.compile("obedient.c"), *words, "quit", 3, status=3)
    assert counts(sonde) == {"tick": 3 * 200200}


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_the_mapped_files_are_used(lab, fate):
    originals = {"server": lab.compile("obedient.c"), "libplugin.so": lab.compile("plugin.c", "-shared", "-fPIC")}

    def put(files):
        for name in originals:
            (lab.folder / name).unlink(missing_ok=True)
            if files:
                shutil.copy(files[name], lab.folder / name)

    put(originals)
    trial = Trial(lab, "./server", "load", "./libplugin.so")
    put(fate == "replaced" and {"server": lab.compile("obedient.c", "-O0"),
                                "libplugin.so": lab.compile("plugin.c", "-shared", "-fPIC", "-O0")})
    trial.snapshot()
    killed = trial.count("-F", "tick", "-F", "plugin_step")  # what it leaves must not pass for the file's code
    killed.signal(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    sonde = trial.count("-F", "tick", "-F", "plugin_step")
    trial.ask("work 3")
    trial.ask("use 4")
    assert counts(sonde.interrupt()) == {"tick": 3, "plugin_step": 4}
    trial.assert_restored()
    put(originals)
    trial.assert_same_as_untraced()
