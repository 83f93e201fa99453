"""sonde calls --args"""

import re

import pytest

from call_tree import calls_in, trace

EXPECTED = [
    "integers(a=-128, b=255, c=-2, d=4000000000, e=-9223372036854775808, f=18446744073709551615) = -128",
    f"wide(a={2 ** 100}, b=-1) = {-2 ** 100}",
    r"small(a=true, b='a', c='\n') = false",
    "floats(a=0.1, b=2, c=-1e+300) = 0.2",
    "colours(a=RED, b=9) = BLUE",
    rf'strings(a="a\"b\n", b=NULL, c=0x8 <unreadable>, d="{"x" * 80}"..., e=0x1234) = "b\n"',
    "stacked(a=1, b=2, c=3, d=4, e=5, f=6, g='g', h=\"h\")",
    "doubles(a=1.0, b=2.0, c=3.0, d=4.0, e=5.0, f=6.0, g=7.0, h=8.0, i=9.5, j=10)",
    "structures(a=<struct mixed>, b=3, c=4.5, d=<struct large>, e=<struct tight>, f=<long double>, g=9)",
    "no_room(a=1, b=2, c=3, d=4, e=5, f=<struct pair>, g=8, h=9)",
    "hidden(a=1) = <struct large>",
    "extended(a=2) = <long double>",
    'variadic(format="%d", ...) = 1',
    'by_jump(a="jump") = "ump"',
    'by_library(a="four") = 4']


def lines_of(sonde):
    return [line[19:].strip() for line in sonde.stdout.splitlines()]


def is_or_is_missing(value, wanted):
    return value.get("value") == wanted or value["text"] == "<optimised out>"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O3"])
def test_values_of_every_kind(lab, compiler, level):
    program = lab.compile("typed.c", level, compiler=compiler)
    lines = lines_of(lab.sonde("calls", "--args", "-N", "untraced", "--", program))
    first = lines.index("main() {") + 1
    assert lines[first:first + len(EXPECTED)] == EXPECTED
    assert "} main = 0" in lines


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_changed_function_shows_nothing_false(lab, compiler):
    _, rows = trace(lab, "--args", "-l", "-F", "local_*", "--", lab.compile("typed.c", "-O3", compiler=compiler))
    ignored, used = calls_in(rows)
    assert is_or_is_missing(ignored["result"], 7007)
    assert all(map(is_or_is_missing, used["arguments"], [1, 3, 7]))
    assert used["arguments"][2] == {"name": "a", "type": "int", "text": "7", "value": 7}
    assert used["result"]["value"] == 28


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_methods(lab, compiler):
    sonde = lab.sonde("calls", "--args", "-F", "Shape::*", "--", lab.compile("methods.cc", compiler=compiler))
    assert [re.sub("0x[0-9a-f]{12}", "ADDRESS", line) for line in lines_of(sonde)[2:]] == [
        "Shape::scale(this=ADDRESS, by=@ADDRESS, side=right) = 42",
        "Shape::copy(this=ADDRESS, from=<Owner>, tag=<Empty>, extra=5) = <Owner>"]


def test_json_has_plain_values(lab):
    _, rows = trace(lab, "--args", "--", lab.compile("typed.c", "-O3"))
    values = {row["name"]: [each.get("value", "absent") for each in row.get("arguments", [])] for row in calls_in(rows)}
    assert values["strings"] == ['a"b\n', None, "absent", "x" * 80, 0x1234]
    assert values["small"] == [True, 97, 10]
    assert values["floats"] == [0.1, 2, -1e300]
    assert values["colours"] == [-1, 9]


def test_says_once_which_file_has_no_types(lab):
    sonde = lab.sonde("calls", "--args", "--", lab.compile("typed.c", "-g0"))
    assert sonde.stderr.count("--args shows no values for typed") == 1 and "-g" in sonde.stderr
    assert "integers()" in lines_of(sonde)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_argument_that_was_never_passed_is_not_made_up(lab, compiler):
    _, rows = trace(lab, "--args", "-F", "ignores", "--", lab.compile("unused.c", compiler=compiler))
    unused, used = calls_in(rows)[0]["arguments"]
    assert is_or_is_missing(unused, 12345) and used["value"] == 7


def test_a_function_that_is_jumped_to_is_not_given_the_caller_of_another(lab):
    _, rows = trace(lab, "-l", "-F", "jumps", "-F", "ignores", "--", lab.compile("unused.c"))
    assert [row.get("caller") for row in calls_in(rows)] == ["unused.c:16", None]


def test_what_a_caller_keeps_in_a_register_is_not_a_result(lab):
    _, rows = trace(lab, "--args", "-F", "untouched", "--", lab.compile("kept_register.c"))
    assert is_or_is_missing(calls_in(rows)[0]["result"], 8)
