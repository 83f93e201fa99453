"""sonde calls on programs that were built with -finstrument-functions"""

import pytest

from call_tree import calls_in, trace

HOOKS = "-finstrument-functions"
OWN = [part for name in ("main", "outer", "inner", "leaf", "recursive", "descend") for part in ("-F", name)]


def paths(rows):
    """Each call as the names that lead to it. An inlined one is marked, and a clone goes by its function's name."""
    return ["/".join(name.split(".")[0] for name in [*row["inside"], row["name"]]) + "*" * row.get("inlined", False)
            for row in calls_in(rows)]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-O0"]), ("gcc", ["-O3", "-fno-plt"]), ("gcc", ["-no-pie", "-fno-pie"]), ("gcc", ["-static"]),
    ("gcc", ["-DOWN_HOOKS"]), ("clang", []), ("clang", ["-fno-plt"]), ("clang", ["-DOWN_HOOKS", "-static"])])
def test_inlined_functions_are_in_the_tree_once(lab, compiler, flags):
    _, rows = trace(lab, *OWN, "--", lab.compile("inlined.c", HOOKS, *flags, compiler=compiler))
    assert paths(rows) == [
        "main", "main/outer*", *["main/outer/inner*", "main/outer/inner/leaf"] * 3, "main/recursive",
        "main/recursive/descend*", "main/recursive/descend/recursive", "main/recursive/descend/recursive/descend*",
        "main/recursive/descend/recursive/descend/recursive"]
    assert {row["ending"] for row in rows if "ending" in row} == {"returned"}


@pytest.mark.parametrize("patterns, expected", [
    (["-F", "inner"], ["inner*"] * 3),
    (["-F", "descend"], ["descend*", "descend/descend*"]),
    (["-F", "*er", "-F", "leaf", "-N", "inner"], ["outer*", *["outer/leaf"] * 3])])
def test_patterns_apply(lab, patterns, expected):
    _, rows = trace(lab, *patterns, "--", lab.compile("inlined.c", HOOKS))
    assert paths(rows) == expected


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_exceptions(lab, compiler):
    program = lab.compile("inlined_throw.cc", HOOKS, compiler=compiler)
    _, rows = trace(lab, "-F", "catcher", "-F", "passing", "-F", "thrower", "--", program)
    assert paths(rows) == ["catcher", *["catcher/passing*", "catcher/passing/thrower"] * 3] * 2


@pytest.mark.parametrize("flags", [[], ["-static"], ["-static", "-fexceptions", "-fstack-protector-all"]])
def test_a_function_that_is_inlined_into_itself_is_counted_exactly(lab, flags):
    _, rows = trace(lab, "-F", "fibonacci", "--", lab.compile("fibonacci.c", HOOKS, "-O3", *flags))
    assert len(calls_in(rows)) == 177 and any(row.get("inlined") for row in rows)


@pytest.mark.parametrize("compiler, level", [("g++", "-O2"), ("clang++", "-O0"), ("clang++", "-O2")])
def test_calls_after_a_catch_or_a_longjmp_are_not_inside_what_was_left(lab, compiler, level):
    _, rows = trace(lab, "-F", "step_*", "--", lab.compile("inlined_resume.cc", HOOKS, level, compiler=compiler))
    assert paths(rows) == ["step_catch*", "step_catch/step_throw*", "step_catch/step_on*", "step_leap*", "step_on*"]


def test_a_jump_to_an_empty_hook_is_a_return(lab):
    _, rows = trace(lab, *OWN, "--", lab.compile("inlined.c", HOOKS, "empty_hooks.c"))
    assert {row["ending"] for row in rows if "ending" in row} == {"returned"}


def test_says_when_the_hooks_were_inlined_away(lab):
    sonde, _ = trace(lab, "--", lab.compile("inlined.c", HOOKS, "-include", "empty_hooks.c"))
    assert "no call of them" in sonde.stderr
