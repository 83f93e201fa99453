"""Parameters: their types, their places at a function's first instruction, and whether the ABI can be trusted."""

import pytest

from elf_tools import LIBC, PROGRAMS

BUILDS = [f"{compiler} -g {level}" for compiler in ("gcc", "clang") for level in ("-O0", "-O2")]
RDX, RCX, RSI, RDI, R8, R9, XMM0, XMM1 = (f"register {number}" for number in (1, 2, 4, 5, 8, 9, 17, 18))
POINT = "aggregate 16/8 f4@0 f4@4 i8@8"

# For each function: a parameter's name, type name, type, and the one place where the ABI puts it.
PARAMETERS = {
    "numbers": [("a", "int", "signed 4/4", RDI), ("b", "uint8_t", "unsigned 1/1", RSI), ("c", "_Bool", "bool 1/1", RDX),
                ("d", "char", "char 1/1", RCX), ("e", "float", "float 4/4", XMM0), ("f", "double", "float 8/8", XMM1),
                ("g", "long double", "long-double 16/16", "stack 0")],
    "pointers": [("text", "const char *", "string 8/8", RDI), ("list", "char **", "pointer 8/8", RSI),
                 ("point", "const struct point *", "pointer 8/8", RDX), ("call", "int (*)()", "pointer 8/8", RCX),
                 ("any", "void *", "pointer 8/8", R8)],
    "records": [("point", "struct point", POINT, None), ("either", "union either", "aggregate 8/8 f8@0 i4@0 i4@4", RSI),
                ("flags", "struct flags", "aggregate 8/4 i1@0 i1@1 f4@4", RDX),
                ("tight", "struct tight", "aggregate 5/1 misaligned i1@0 i4@1", "stack 0"),
                ("large", "struct large", "aggregate 160/8", "stack 8")],
    "many": [(name, "long", "signed 8/8", place)
             for name, place in zip("abcdefgh", [RDI, RSI, RDX, RCX, R8, R9, "stack 0", "stack 8"])],
    "pinned": [("kept", "long", "signed 8/8", RDI)],
}


def parameters(found, function):
    return [tuple(each[1:]) for each in found["parameter"] if each[0] == function]


def functions(found):
    return {name: tuple(rest) for name, *rest in found["function"]}


@pytest.mark.parametrize("command", BUILDS + ["gcc -g -O2 -flto -rdynamic", "clang -g -O2 -fno-omit-frame-pointer"])
def test_types_and_places(read, command):
    found = read("signatures", read.compile(command))
    for function, expected in PARAMETERS.items():
        assert [each[:3] for each in parameters(found, function)] == [each[:3] for each in expected]
        for ours, theirs in zip(parameters(found, function), expected):
            assert ours[3] in (theirs[3], "unstated 0"), (function, ours)
    if "-O2" in command:
        assert parameters(found, "many")[:6] == PARAMETERS["many"][:6]
    assert [each[2] for each in parameters(found, "oddities")] == [
        "enum 4/4 RED=ffffffff GREEN=0 BLUE=c8", "other 16/16 v16@0", "aggregate 8/4 complex f4@0 f4@4", "signed 16/16"]
    results = functions(found)
    assert results["numbers"] == ("unsigned long", "unsigned 8/8", "abi")
    assert results["records"] == ("struct point", POINT, "abi")
    assert results["oddities"] == ("void", "void 0/1", "abi")
    assert results["variadic"] == ("int", "signed 4/4", "abi,variadic")


@pytest.mark.parametrize("command", BUILDS)
def test_stack_parameters_are_stated(read, command):
    assert parameters(read("signatures", read.compile(command)), "many")[6:] == PARAMETERS["many"][6:]


@pytest.mark.parametrize("compiler, name", [("gcc", "specialised.constprop.0"), ("clang", "specialised")])
def test_a_specialised_function_does_not_follow_the_abi(read, compiler, name):
    found = read("signatures", read.compile(f"{compiler} -g -O2"))
    assert functions(found)[name][2] == "private"
    assert [(each[0], each[3]) for each in parameters(found, name)] == [
        ("unused", "gone 0"), ("fixed", "constant 42"), ("used", RDI)]
    assert "with_cold_part.cold" not in functions(found)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_line_tables_alone_give_no_signature(read, compiler):
    found = read("signatures,definitions", read.compile(f"{compiler} -g1 -O2"))
    assert found["definition"] and not found["function"]


@pytest.mark.parametrize("command", ["g++ -O0", "g++ -O2", "g++ -O2 -gdwarf-4", "clang++ -O2 -fstandalone-debug"])
def test_classes(read, command):
    found = read("signatures", read.compile(f"{command} -g -std=c++17", [PROGRAMS / "classes.cc"]))
    assert [each[2] for each in parameters(found, "by_value")] == [
        "aggregate 8/4 i4@0 f4@4", "aggregate 16/8 i4@0 f4@4 f8@8", "aggregate 4/4 i4@0", "aggregate 4/4 i4@0",
        "aggregate 1/1"]
    assert ["by-reference" in each[2] for each in parameters(found, "by_reference")] == [True] * 5
    assert [each[0] for each in parameters(found, "_ZN5space6WidgetC1Ei")] == ["this", "size"]
    assert len(parameters(found, "_ZN5space6WidgetC2Ei")) == 3
    method = "_ZN5space6Widget5scaleERK5PlainMS0_FlvE"
    assert functions(found)[method] == ("long", "signed 8/8", "abi")
    assert [each[2] for each in parameters(found, method)] == ["pointer 8/8", "reference 8/8", "other 16/8 i8@0 i8@8"]
    assert [each[1] for each in parameters(found, "_Z4packIJldEEviDpT_")] == ["int", "long", "double"]


def test_a_class_that_is_only_declared_is_incomplete(read):
    found = read("signatures", read.compile("clang++ -g -O2 -std=c++17", [PROGRAMS / "classes.cc"]))
    assert ["incomplete" in each[2] for each in parameters(found, "by_value")] == [True, True, False, False, False]


def test_rust(read):
    found = read("symbols,signatures", read.compile("rustc -g -O", [PROGRAMS / "plain.rs"]))
    name, = [each[2] for each in found["symbol"] if each[6].startswith("plain::scale")]
    assert functions(found)[name] == ("i64", "signed 8/8", "private")
    assert parameters(found, name)[0] == ("value", "i64", "signed 8/8", RDI)
    assert not found["problem"]


def test_stated_places_in_libc_agree_with_the_abi(read):
    found = read("signatures", LIBC)
    lists = {name: [] for name, (_, result, how) in functions(found).items()
             if how.startswith("abi") and not result.startswith("aggregate")}
    names = [each[0] for each in found["function"]]
    for name, _, _, kind, place in found["parameter"]:
        if name in lists:
            lists[name].append((kind.split()[0], place))
    words = {"signed", "unsigned", "bool", "char", "enum", "string", "pointer"}
    places = [RDI, RSI, RDX, RCX, R8, R9] + [f"stack {8 * i}" for i in range(20)]
    checked = [(name, place, wanted) for name, each in lists.items()
               if all(kind in words for kind, _ in each) and names.count(name) == 1
               for (_, place), wanted in zip(each, places) if place not in ("unstated 0", "gone 0")]
    assert len(checked) > 5000
    assert [each for each in checked if each[1] != each[2]] == []
