"""Symbols, relocations, ranges and unwind rules, checked against binutils where it has an opinion."""

import os
import re
import shutil

import pytest

from elf_tools import LIBC, PROGRAMS, build_id, drop_section_headers, patch, problems, run, sections

LINKS = ["gcc -O2", "gcc -O2 -no-pie", "gcc -O2 -static", "gcc -O2 -static-pie", "gcc -O2 -shared -fPIC",
         "gcc -O2 -fcf-protection -Wl,-z,ibtplt", "clang -O2 -fuse-ld=lld", "clang -O2 -fuse-ld=lld -static"]


def number(text):
    return int(text, 16)


def names_by_address(records):
    names = {}
    for address, _, name, *_ in records["symbol"]:
        names.setdefault(address, []).append(name)
    return names


@pytest.mark.parametrize("command", LINKS + ["musl-gcc -O2 -static"])
def test_every_function_is_a_range_and_stubs_are_not(read, command):
    program = read.compile(command, [PROGRAMS / "other.c", PROGRAMS / "empty.c"])
    found = read("symbols,ranges,areas", program)
    pattern = r"\d+: (\w+) +\w+ (?:I?FUNC|<OS specific>: 10) +\w+ +\w+ +\d+ (\S+)"
    expected = {(number(at), name) for at, name in re.findall(pattern, run("readelf", "-sW", program))}
    functions = [(number(each[0]), each[2]) for each in found["symbol"] if each[4] in ("function", "ifunc")]
    assert sorted(functions) == sorted(expected) and len(expected) > 3
    # In a static program, lld moves the name of an IFUNC whose address is taken to its stub.
    in_stubs = {at for at, _ in expected for start, end in found["stubs"] if number(start) <= at < number(end)}
    assert {at for at, _ in expected} - in_stubs <= {number(each[0]) for each in found["range"]}
    assert len(found["stubs"]) == len({".plt", ".plt.got", ".plt.sec", ".iplt"} & set(sections(program.read_bytes())))
    assert not problems(found)


def test_facts(read):
    program = read.compile("gcc -O2 -no-pie")
    assert read("facts", program)["facts"] == [["-", "/lib64/ld-linux-x86-64.so.2", build_id(program), "fixed"]]
    assert read("facts", LIBC)["facts"][0][::3] == ["libc.so.6", "pie"]
    assert read("facts", shutil.which("go"))["facts"][0][3].endswith(",go")


def test_libc_has_the_expected_names_and_versions(read):
    found = read("symbols", LIBC)
    groups = names_by_address(found).values()
    best = {group[0] for group in groups}
    assert {"malloc", "free", "read", "open", "puts", "strchr", "pthread_create", "_int_malloc"} <= best
    assert all(len(set(group)) == len(group) for group in groups)
    assert not [each for each in found["symbol"] if "@" in each[2]]

    def versions(name):
        return sorted((each[3], each[4]) for each in found["symbol"] if each[2] == name)
    assert versions("pthread_cond_wait") == [("-", "function"), ("GLIBC_2.2.5", "function")]
    assert versions("memcpy") == [("-", "ifunc"), ("GLIBC_2.2.5", "function")]
    assert versions("pthread_create") == [("-", "function")]


def test_ranges_of_nested_and_unsized_symbols(read):
    ranges = read("ranges", read.compile("gcc -shared -nostdlib", [PROGRAMS / "layout.S"]))["range"]
    base = number(ranges[0][0])
    assert [(number(start) - base, number(end) - base, *rest) for start, end, *rest in ranges] == [
        (0, 4, "outer", "sized"), (4, 12, "entered", "sized"), (16, 24, "unsized", "sized"), (24, 28, "-", "sized"),
        (32, 36, "loose", "guessed"), (36, 40, "after", "guessed")]


@pytest.mark.parametrize("command", [
    "gcc -Wl,--hash-style=gnu", "gcc -Wl,--hash-style=sysv", "clang -fuse-ld=lld", None])
def test_a_file_without_section_headers_gives_the_same(read, tmp_path, command):
    whole = read.compile(f"{command} -O2 -s -shared -fPIC") if command else LIBC
    bare = shutil.copy(whole, tmp_path)
    drop_section_headers(bare)
    before, after = (read("facts,symbols,relocations,fdes,areas", each) for each in (whole, bare))
    for kind in "facts", "symbol", "relocation", "fde":
        assert after[kind] == before[kind] != []
    for start, end in before["data"]:
        assert any(number(low) <= number(start) and number(end) <= number(high) for low, high in after["data"])
    assert not problems(after)


@pytest.mark.parametrize("command", LINKS + [None])
def test_relocations_agree_with_readelf(read, command):
    program = read.compile(command) if command else LIBC
    listing = run("readelf", "-rW", program)
    found = {number(slot): (number(target), name, kind)
             for slot, target, name, kind in read("relocations", program)["relocation"]}
    plain = re.findall(r"^(\w{16}) +\w{16} R_X86_64_(I?RELATIVE|GLOB_DAT|JUMP_SLOT|64) +(\w+) ?(\w*)", listing, re.M)
    packed = [number(slot) for slot in re.findall(r"^(\w{16})$", listing, re.M)]
    assert sorted(found) == sorted([number(each[0]) for each in plain] + packed) != []
    for slot, kind, value, name in plain:
        assert found[number(slot)][1] == (name or "-")
        if not name:
            assert found[number(slot)] == (number(value), "-", "ifunc" if kind == "IRELATIVE" else "-")


def test_packed_relocations_have_the_targets_of_plain_ones(read):
    def targets(command):
        found = read("symbols,relocations", read.compile(command))
        names = names_by_address(found)
        return sorted(names[target][0] for _, target, name, _ in found["relocation"] if name == "-")
    assert targets("gcc -O2 -Wl,-z,pack-relative-relocs") == targets("gcc -O2") != []


REGISTERS = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 ra".split()


def rows_by_readelf(path):
    rows, columns = {}, None
    listing = run("readelf", "--debug-dump=frames-interp,no-follow-links", path)
    for line in re.sub(r" \(\w+\)", "", listing).splitlines():
        words = line.split()
        if " CIE" in line or " FDE " in line:
            end = number(line.rpartition("..")[2]) if " FDE " in line else 0
        elif words[:1] == ["LOC"]:
            columns = words[2:]
        elif re.match(r"\w{16} ", line) and number(words[0]) < end:
            rows[number(words[0])] = (words[1], {name: rule for name, rule in zip(columns, words[2:]) if rule != "u"})
    return rows


def row_as_readelf_has_it(known, register, offset, *rules):
    spelt = {}
    for rule in rules:
        column, kind, other, amount = map(int, rule.split(","))
        text = [None, None, "s", f"c{amount:+}", f"v{amount:+}", f"r{other}", "exp", "vexp"][kind]
        if text:
            spelt[REGISTERS[column]] = text
    return f"{REGISTERS[int(register)]}{int(offset):+}" if known == "1" else "exp", spelt


@pytest.mark.parametrize("path", [LIBC, "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"])
def test_unwind_rules_agree_with_readelf(read, path):
    found = read("rows,fdes", path)
    ours = {number(start): row_as_readelf_has_it(*rest) for start, *rest in found["row"]}
    theirs = rows_by_readelf(path)
    assert len(theirs) > 10000
    assert [hex(at) for at, row in theirs.items() if ours.get(at) != row] == []
    # readelf prints no row for an FDE that only repeats its CIE.
    assert set(ours) - set(theirs) <= {number(each[0]) for each in found["fde"]}
    assert not problems(found)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_landing_pads_are_those_of_the_assembly(read, compiler):
    keep_labels = "-Wa,-L -fno-integrated-as" if compiler == "clang++" else "-Wa,-L"
    source = [PROGRAMS / "classes.cc"]
    assembly = read.compile(f"{compiler} -std=c++17 -O2 -S", source).read_text()
    tables = "".join(re.findall(r"\.section\s+\.gcc_except_table.*?(?=\.text|\.section)", assembly, re.S))
    labels = re.findall(r"\.uleb128 (\.L\d+)-" if compiler == "g++" else r"jumps to (\.Ltmp\d+)", tables)
    found = read("symbols,fdes", read.compile(f"{compiler} -std=c++17 -O2 {keep_labels} -Wl,--discard-none", source))
    assert {each[0] for each in found["pad"]} == {each[0] for each in found["symbol"] if each[2] in labels} != set()


def test_usdt_notes_follow_their_base(read, tmp_path):
    python = "/usr/bin/python3.11"
    pattern = r"Provider: (\S+)\s+Name: (\S+)\s+Location: (\w+), Base: \w+, Semaphore: (\w+)\s+Arguments: (.*)"
    expected = sorted((number(at), number(semaphore), provider, name, arguments)
                      for provider, name, at, semaphore, arguments in re.findall(pattern, run("readelf", "-n", python)))

    def sites(path):
        return [(number(at), number(semaphore), *rest) for at, semaphore, *rest in read("usdt", path)["usdt"]]
    assert sites(python) == expected != []

    program = read.copy("gcc -O2", tmp_path)
    (address, *rest), = sites(program)
    assert rest == [0, "sample", "many", "-8@%rdi -4@$7"]
    data = program.read_bytes()
    noted_base = sections(data)[".note.stapsdt"][0] + 28
    patch(program, noted_base, (int.from_bytes(data[noted_base:noted_base + 8], "little") - 64).to_bytes(8, "little"))
    assert sites(program) == [(address + 64, *rest)]


def altered(offset, replacement):
    def make(read, path):
        shutil.copy(read.compile("gcc -O2"), path)
        patch(path, offset, replacement)
    return make


@pytest.mark.parametrize("make, cause", [
    (lambda _, path: path.write_text("plain text"), "not an ELF file"),
    (lambda _, path: path.write_text("#!/bin/sh\n"), "script"),
    (lambda _, path: path.touch(), "empty"),
    (lambda _, path: path.mkdir(), "directory"),
    (lambda _, path: os.mkfifo(path), "FIFO"),
    (lambda _, path: None, "No such file"),
    (lambda _, path: path.write_bytes(b"\x7fELF\2\1"), "damaged"),
    (lambda _, path: run("gcc", "-c", PROGRAMS / "empty.c", "-o", path), "relocatable"),
    (lambda _, path: run("gcc", "-m32", "-shared", "-nostdlib", PROGRAMS / "empty.c", "-o", path), "32-bit"),
    (altered(18, b"\xb7\0"), "another architecture"),
    (altered(16, b"\4\0"), "core dump"),
    (altered(0x38, b"\0\0"), "nothing to load"),
])
def test_other_files_are_refused_with_a_cause_and_a_remedy(read, tmp_path, make, cause):
    path = tmp_path / "file"
    make(read, path)
    found = read("all", path)
    assert str(path) in found["error"][0][0] and cause in found["error"][0][0].replace(str(path), "")
    assert found["remedy"]
