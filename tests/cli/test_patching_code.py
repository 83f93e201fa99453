"""Exact counts, and no harm, for every shape of code."""

import subprocess

import pytest

from harness import ROOT
from patching import Report, assert_code_restored, attach, compile_as, launch, trace
from snapshot import Snapshot

LEVELS = ["-O0", "-O1", "-O2", "-O3", "-Os"]
LINKS = ["-pie", "-fno-pie -no-pie", "-static", "-static-pie"]
MATRIX = [f"{compiler} {level} {link}" for compiler in ("gcc", "clang") for level in LEVELS for link in LINKS]
MATRIX += [f"musl-gcc {level} {link}" for level in LEVELS for link in ("-pie", "-static")]
MATRIX += ["gcc -fcf-protection -fno-pie -no-pie", "clang -fcf-protection", "gcc -fno-asynchronous-unwind-tables",
           "gcc -fpatchable-function-entry=5,2"]
SHAPES = dict(nothing=100, identity=400, fib=177, rare=10, with_cold_part=100, loop_at_start=100, dense_switch=100,
              switch_in_loop=100, computed_goto=100, label_differences=100, variable_array=100)


def strip(lab, program):
    """Returns the stripped copy, and what sonde calls each function in it."""
    copy = lab.folder / "stripped"
    subprocess.run(["strip", "-o", copy, program], check=True)
    rows = [line.split() for line in subprocess.check_output(["nm", "--defined-only", program], text=True).splitlines()]
    return copy, {name: f"stripped+{int(address, 16):#x}" for address, _, name in rows}


@pytest.mark.once
@pytest.mark.parametrize("how", MATRIX)
def test_compiled_code_is_counted_exactly(lab, how):
    program = compile_as(lab, "shapes.c", how)
    report = trace(lab, program, "run 100")
    report.assert_returned(**SHAPES)
    copy, names = strip(lab, program)
    report = trace(lab, copy, "run 100")
    assert report.calls(*(names[name] for name in SHAPES)) == list(SHAPES.values())
    if "asynchronous" not in how:  # else only its own branches say where a function ends
        report.assert_returned(**{names[name]: count for name, count in SHAPES.items()})
        assert not {names[name] for name in names if name.endswith(".cold")} & set(report.functions)


@pytest.fixture(params=["gcc", "gcc -fno-pie -no-pie"])
def awkward(lab, request):
    return compile_as(lab, "awkward.c", request.param, "patching/awkward.S")


def test_branches_into_the_first_bytes(lab, awkward):
    report = trace(lab, awkward, "run 50")
    report.assert_returned(**{f"loop_at_{offset}": 50 for offset in (0, 2, 3, 4)}, marked=50, table_to_start=50)
    report.assert_returned(host=50, intruder=50, runs_on=50, run_into=50, reads_text=50, data_inside=50)
    assert report.calls("offset_from_label", "direct_loop_at_1") == [50, 50]
    assert "reached through a pointer" in report.refused["loop_at_1"]


def test_tiny_functions_are_probed_or_refused(lab, awkward):
    report = trace(lab, awkward, "run 50")
    report.assert_returned(**{f"padded_{size}": 50 for size in (1, 2, 3, 4)})
    for name in [f"bare_{size}" for size in (1, 2, 3, 4)]:
        assert report.calls(name) == [50] or "no room" in report.refused[name]
    assert "no room for a jump" in report.refused["only_ret_by_pointer"]


def test_a_conditional_tail_call_exits_only_when_taken(lab, awkward):
    trace(lab, awkward, "run 50", "tail_*").assert_returned(tail_if_odd=50, tail_target=25)
    trace(lab, awkward, "run 50", "tail_if_odd").assert_returned(tail_if_odd=50)


def test_endless_tail_calls_take_no_depth(lab, awkward):
    report = trace(lab, awkward, "ping 3000", "p?ng", tree=True)
    assert report.calls("ping", "pong") == [3000, 2999]
    assert max(report.depths("ping")) < 100 and report["ping"]["unwound"] == report["ping"]["open"] == 0


@pytest.mark.parametrize("how", ["gcc", "gcc -fno-plt", "gcc -static", "clang -Os",
                                 "gcc -fcf-protection -Wl,-z,ibtplt"])
def test_a_tail_call_lasts_until_its_target_returns(lab, how):
    program = compile_as(lab, "tails.c", how)
    report = trace(lab, program, "run 20", "direct", "indirect", "to_*", "inner", tree=True)
    report.assert_returned(direct=20, to_library=20, to_ifunc=20, inner=60)
    assert report["indirect"]["tail_jumps"] == 20
    opened = [row["name"] for row in report.tree if row["event"] == "enter"]
    assert opened == ["to_library", "direct"] * 20


def test_lazy_binding_does_not_cut_a_tail_call_short(lab):
    report = trace(lab, compile_as(lab, "tails.c", "gcc -Wl,-z,lazy"), "run 1", "to_library", "ld-linux*:*")
    report.assert_returned(to_library=1)
    assert not [name for name, totals in report.functions.items() if totals["unwound"]]


def test_every_register_survives(lab):
    report = trace(lab, compile_as(lab, "registers.c", "gcc -fipa-ra"), "run 2000")
    assert report.calls("fast", "slow", "record", "frugal") == [2000, 2000, 2000, 4] and not report.refused


@pytest.mark.parametrize("instruction", ["movq %rax, %xmm0", "kmovw %eax, %k1", "fld1", "vzeroupper", "ldmxcsr (%rax)"])
def test_the_build_refuses_an_agent_with_other_registers(tmp_path, instruction):
    subprocess.run(["as", "-o", tmp_path / "agent.o"], input=instruction + "\n", text=True, check=True)
    result = subprocess.run([ROOT / "src/agent/flatten.sh", tmp_path / "agent.o", tmp_path / "agent.bin"],
                            capture_output=True, text=True)
    assert result.returncode == 1 and "must not hold a vector" in result.stderr


@pytest.mark.parametrize("place, result", [("fault", "1"), ("altstack", "1"), ("call", "42")])
@pytest.mark.parametrize("detach_first", [False, True])
def test_a_thread_that_will_come_back_into_a_window(lab, place, result, detach_first):
    target = lab.target(compile_as(lab, "inside.c", "gcc"))
    target.ask(f"{place} 0")
    before = Snapshot(target.pid)
    sonde = attach(lab, target, "loads", "calls_early")
    if detach_first:
        sonde.interrupt()
    assert target.ask("free 0") == result
    assert not Report((sonde if detach_first else sonde.interrupt()).json()).refused
    before.assert_restored()
    target.finish()


def test_a_thread_that_is_stopped_in_a_window_or_at_a_springboard(lab):
    target = lab.target(compile_as(lab, "inside.c", "gcc"))
    before = Snapshot(target.pid)
    target.ask("spin 0")
    for _ in range(10):
        lab.sonde("calls", "-p", target.pid, "-F", "cramped", "--summary", "--duration", "1ms")
    assert target.ask("free 0") == "0"
    assert_code_restored(before)
    target.finish()


def test_delicate_code_is_left_alone(lab):
    report = trace(lab, compile_as(lab, "delicate.c", "gcc"), "run 50", "*", "libc:*")
    assert report.calls("add_per_cpu", "on_signal", "changed") == [50, 50, 0]
    assert "not the file's" in report.refused["changed"]
    assert "signal handlers" in report.refused["__restore_rt"]


@pytest.mark.parametrize("libc", ["shared", "stripped", "static", "musl"])
def test_a_call_is_one_hit_whatever_implements_it(lab, libc):
    how = {"static": "gcc -static", "musl": "musl-gcc"}.get(libc, "gcc")
    argv = [compile_as(lab, "aliases.c", how, "-fno-builtin")]
    if libc == "stripped":  # without its build id, no debug file is found for it
        subprocess.run(["objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink",
                        "/lib/x86_64-linux-gnu/libc.so.6", lab.folder / "libc.so.6"], check=True, capture_output=True)
        argv = ["env", f"LD_LIBRARY_PATH={lab.folder}", *argv]
    names = "strlen", "memcpy", "pthread_cond_wait"
    few, many = (trace(lab, argv, f"run {count}", *names) for count in (1000, 2000))
    assert [b - a for a, b in zip(few.calls(*names), many.calls(*names))] == [2000, 1000, 1000]
    many.assert_returned(**dict(zip(names, many.calls(*names))))


def test_the_loader_sees_its_real_caller(lab):
    library = compile_as(lab, "finder.c", "gcc -DLIBRARY -shared -fPIC -Wl,-soname,finder.so,-rpath,$ORIGIN/plugins")
    (lab.folder / "lib/plugins").mkdir(parents=True)
    (lab.folder / "lib/finder.so").write_bytes(library.read_bytes())
    for name in "one.so", "two.so":
        subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", lab.folder / "lib/plugins" / name], check=True)
    argv = ["env", f"LD_LIBRARY_PATH={lab.folder}/lib", compile_as(lab, "finder.c", "gcc", library)]
    trace(lab, argv, "run 3", "dlopen", "dlsym", "finder:*").assert_returned(dlopen=6, dlsym=3, find=3)


@pytest.mark.parametrize("link", ["-static", "-static-pie"])
def test_a_program_without_a_c_library(lab, link):
    program = compile_as(lab, "bare.c", "gcc -nostdlib -fno-stack-protector", link)
    trace(lab, program, "run").assert_returned(step=100)
    assert launch(lab, [program]).calls("step") == [0]
