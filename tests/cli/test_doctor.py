"""sonde doctor tells each obstacle apart, gives its remedy, and leaves the process alone."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from processes import read_status, threads_of, wait_until
from snapshot import Snapshot


def rows(output):
    """(verdict, topic, all its text) for each row."""
    return re.findall(r"^  (ok|limited|BLOCKED) +(perf events|\w+) +(.*(?:\n {24}.*)*)", output, re.MULTILINE)


def row(result, topic):
    """The first row on that topic, as one string that starts with its verdict."""
    found = [f"{verdict}: {text}" for verdict, name, text in rows(result.stdout) if name == topic]
    assert found, f"no row on {topic} from {result}"
    return found[0]


def assert_row(result, topic, verdict, *parts):
    text = row(result, topic)
    assert text.startswith(verdict) and all(part in text for part in parts), text


def guarded(lab, *defences, **how):
    return lab.target(lab.compile("guarded.c"), *defences, **how)


def assert_unharmed(target):
    assert target.ask("four") == "4"
    target.finish()


def test_machine_alone(lab):
    result = lab.sonde("doctor")
    assert [topic for _, topic, _ in rows(result.stdout)] == ["ptrace", "patching", "perf events", "clock"]
    assert_row(result, "patching", "ok")


def test_plain_process_works_and_is_untouched(lab):
    target = guarded(lab, "threads=2")
    before = Snapshot(target.pid)
    result = lab.sonde("doctor", "-p", target.pid)
    assert_row(result, "attach", "ok")
    assert_row(result, "probe", "ok")
    assert_row(result, "program", "ok", "guarded: ", "named functions", "debug information in")
    assert "libc.so.6" in result.stdout
    before.assert_untouched()
    assert_unharmed(target)


def test_process_whose_main_thread_has_exited(lab):
    target = guarded(lab, "leaderless")
    wait_until(lambda: read_status(target.pid)["State"][0] == "Z", "the main thread has exited")
    result = lab.sonde("doctor", "-p", target.pid)
    assert_row(result, "attach", "ok")
    assert_row(result, "program", "ok")
    assert_unharmed(target)


def test_stopped_process_stays_stopped(lab):
    target = guarded(lab, "harmless")
    target.signal(signal.SIGSTOP)
    wait_until(lambda: read_status(target.pid)["State"][0] == "T", "it has stopped")
    assert_row(lab.sonde("doctor", "-p", target.pid, root=True, status=None), "attach", "ok")
    wait_until(lambda: read_status(target.pid)["State"][0] == "T", "it is back in its stop")


# Finding the process

@pytest.mark.parametrize("number", ["4194304", "0", "99999999999999999999"])
def test_no_such_process(lab, number):
    said = lab.sonde("doctor", "-p", number, status=1).stderr
    assert f"{number}: there is no such process" in said and "ps -e" in said


def own_copy(lab, stem):
    """Its name is no other test's, and longer than the 15 bytes that the kernel keeps."""
    return Path(shutil.copy(lab.compile("guarded.c"), lab.folder / f"{lab.folder.name}-{stem}"))


def test_name_and_thread_id_find_the_process(lab):
    program = own_copy(lab, "server")
    target = lab.target(program, "threads=1")
    other_thread, = set(threads_of(target.pid)) - {target.pid}
    for name in program.name, program.name[:15], program, other_thread:
        assert f"Process {target.pid}\n" in lab.sonde("doctor", "-p", name).stdout


def test_ambiguous_name_lists_the_candidates(lab):
    program = own_copy(lab, "server")
    first, second = lab.target(program), lab.target(program)
    said = lab.sonde("doctor", "-p", program.name, status=1).stderr
    assert "2 processes are named" in said and f"-p {first.pid} " in said and f"-p {second.pid} " in said
    first.finish()  # a zombie now
    assert f"Process {second.pid}\n" in lab.sonde("doctor", "-p", program.name).stdout


def test_misspelled_name_suggests_the_nearest(lab):
    program = own_copy(lab, "server")
    target = lab.target(program)
    assert f"({target.pid})?" in lab.sonde("doctor", "-p", "X" + program.name[1:15], status=1).stderr


def test_sonde_never_finds_itself(lab):
    copy = Path(shutil.copy(lab.sonde_path, lab.folder / f"{lab.folder.name}-sonde"))
    assert "there is no process named" in lab.run(copy, "doctor", "-p", copy.name, status=1).stderr
    assert "sonde itself" in lab.run("sh", "-c", f"exec {copy} doctor -p $$", status=1).stderr


# Attaching

def test_zombie(lab):
    target = guarded(lab).finish()
    assert_row(lab.sonde("doctor", "-p", target.pid, status=1), "attach", "BLOCKED", "zombie", f"({os.getpid()})")


def test_not_dumpable(lab):
    target = guarded(lab, "undumpable")
    assert_row(lab.sonde("doctor", "-p", target.pid, status=1), "attach", "BLOCKED", "not dumpable", "sudo")


def test_already_traced(lab):
    tracer = lab.target(lab.compile("tracer.c"))
    result = lab.sonde("doctor", "-p", tracer.line(), status=1)
    assert_row(result, "attach", "BLOCKED", f"already traced by {tracer.pid} (tracer)", "detach")


def test_sandbox_around_sonde(lab):
    target = guarded(lab)
    result = lab.run(lab.compile("guarded.c"), "no-ptrace", "no-perf", "--", lab.sonde_path, "doctor", "-p", target.pid,
                     status=1, env={"ASAN_OPTIONS": "detect_leaks=0"})  # the leak check needs ptrace too
    assert_row(result, "ptrace", "BLOCKED", "sandbox")
    assert_row(result, "attach", "BLOCKED", "sandbox")
    assert_row(result, "perf events", "limited", "sandbox")


@pytest.mark.root
def test_another_user(lab):
    target = guarded(lab, user="daemon")
    assert_row(lab.sonde("doctor", "-p", target.pid, status=1), "attach", "BLOCKED", "another user", "sudo -u daemon")
    assert_row(lab.sonde("doctor", "-p", target.pid, root=True), "attach", "ok")


@pytest.mark.root
def test_capabilities_that_sonde_lacks(lab):
    target = guarded(lab, "capable", root=True)
    assert_row(lab.sonde("doctor", "-p", target.pid, status=1), "attach", "BLOCKED", "capabilities", "--decode=400 ")


# seccomp

def may_read_filters():
    own, cap_sys_admin = read_status(os.getpid()), 21
    return own["Seccomp"] == "0" and int(own["CapEff"], 16) >> cap_sys_admin & 1


def test_strict_seccomp(lab):
    target = guarded(lab, "strict")
    result = lab.sonde("doctor", "-p", target.pid, status=1)
    assert_row(result, "probe", "BLOCKED", "strict seccomp", f"sonde profile {target.pid}")
    assert "--force" not in result.stdout
    assert_unharmed(target)


@pytest.mark.parametrize("defences", [["harmless"], ["threads=2000", "deadly-thread"]])
def test_filter_on_any_thread_is_refused_without_root(lab, defences):
    target = guarded(lab, *defences)
    result = lab.sonde("doctor", "-p", target.pid, status=1)
    assert_row(result, "probe", "BLOCKED", "seccomp filter that sonde cannot read", "--force", "sonde profile", "sudo")
    assert_unharmed(target)


def in_one_sandbox(lab, *defences):
    """Runs doctor on its sibling, both under a filter from their parent."""
    program = lab.compile("guarded.c")
    script = f'exec 3<&0; {program} {" ".join(defences)} <&3 & read -r go <go; {lab.sonde_path} doctor -p $!; exit $?'
    lab.run("mkfifo", "go")
    shell = lab.target(program, "harmless", "--", "sh", "-c", script)
    lab.run("sh", "-c", "echo >go")
    shell.wait_for("program", shell.out)
    return shell.finish(None)


def test_inherited_filter_is_accepted(lab):
    assert_row(in_one_sandbox(lab), "probe", "ok")


def test_filter_on_top_of_an_inherited_one_is_refused(lab):
    assert_row(in_one_sandbox(lab, "deadly"), "probe", "BLOCKED", "seccomp")


def test_equally_many_filters_are_not_taken_for_the_same(lab):
    target = guarded(lab, "deadly")
    result = lab.run(lab.compile("guarded.c"), "harmless", "--", lab.sonde_path, "doctor", "-p", target.pid, status=1)
    assert_row(result, "probe", "BLOCKED", "seccomp")


@pytest.mark.root
@pytest.mark.skipif(not may_read_filters(), reason="needs CAP_SYS_ADMIN, outside any seccomp sandbox")
@pytest.mark.parametrize("defences, verdict, said", [
    (["harmless", "no-readv", "threads=3"], "ok", ""),
    (["deadly", "harmless"], "BLOCKED", "would kill it for memfd_create"),
    (["harmless", "deadly"], "BLOCKED", "would kill it for memfd_create"),
    (["harmless", "threads=2000", "deadly-thread"], "BLOCKED", "would kill it for memfd_create"),
    (["no-code"], "BLOCKED", "may kill it for mmap"),
    (["no-memfd"], "BLOCKED", "denies memfd_create"),
    (["no-close"], "BLOCKED", "denies close"),
    (["harmless"] * 200, "BLOCKED", "128 parts or more"),
])
def test_root_reads_the_filters(lab, defences, verdict, said):
    target = guarded(lab, *defences)
    before = Snapshot(target.pid)
    assert_row(lab.sonde("doctor", "-p", target.pid, root=True, status=int(verdict != "ok")), "probe", verdict, said)
    before.assert_untouched()
    assert_unharmed(target)


# The program

def test_32_bit_program(lab):
    target = lab.target(lab.compile("guarded.c", "-m32"))
    assert_row(lab.sonde("doctor", "-p", target.pid, status=1), "program", "BLOCKED", "32-bit", "x86-64 build")
    assert_unharmed(target)


def test_go_program(lab):
    target = lab.target(lab.compile("idle.go"))
    assert_row(lab.sonde("doctor", "-p", target.pid, status=1), "program", "BLOCKED", "Go", "sonde profile")
    target.finish()


@pytest.mark.parametrize("flags, said", [
    (["-g0"], "named functions"),
    (["-s"], "no function has a name"),
    (["-s", "-rdynamic"], "exported functions are named"),
])
def test_missing_symbols_and_debug_information(lab, flags, said):
    target = lab.target(lab.compile("guarded.c", *flags))
    assert_row(lab.sonde("doctor", "-p", target.pid), "program", "limited", said, "no debug information", "-g")


def test_library_without_debug_information(lab):
    library = lab.compile("tracer.c", "-g0", "-shared", "-fPIC", name="libbare.so")
    target = guarded(lab, env={"LD_PRELOAD": str(library)})
    output = lab.sonde("doctor", "-p", target.pid).stdout
    assert re.search(r"limited +library +libbare.so: .*\n.*libbare.so has no debug information", output)
    assert "NAME-dbgsym" in output


def test_hostile_file_name_stays_text(lab):
    target = lab.target(shutil.copy(lab.compile("guarded.c", "-g0"), lab.folder / "a\x1b[2Jb"), "strict")
    output = lab.sonde("doctor", "-p", target.pid, status=1).stdout
    assert "\x1b" not in output and r"a\x1b[2Jb" in output
