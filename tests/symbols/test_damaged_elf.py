"""Damaged files give an error or a partial answer. The driver aborts if an answer breaks its header's promises."""

import os
import random
import shutil
import struct
import zlib

import pytest

from elf_tools import PROGRAMS, drop_section_headers, patch, problems, run, sections, share

ROUNDS = int(os.environ.get("SONDE_DAMAGE_ROUNDS", 100))
CLASSES = [PROGRAMS / "classes.cc"]
WORDS = [bytes(8), b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\x80" * 12, b"\1\0\0\0", b"\0", b"\xff"]


def mutate(data, regions, rng):
    """Half of the damage goes to DWARF, where the most code is."""
    data = bytearray(data)
    dwarf = [span for name, span in regions.items() if "debug" in name]
    start, size = rng.choice(dwarf if dwarf and rng.random() < 0.5 else list(regions.values()))
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        at = start + rng.randrange(size)
        new = rng.choice([rng.choice(WORDS), rng.randbytes(1), bytes([data[at] ^ 1 << rng.randrange(8)])])
        data[at:at + len(new)] = new
    return data[:rng.randrange(len(data))] if rng.random() < 0.03 else data


def regions_of(data):
    table, = struct.unpack_from("<Q", data, 0x28)
    regions = {name: span for name, span in sections(data).items() if name not in (".text", ".comment")}
    return {**regions, "header": (0, 64), "programs": (64, 56 * 12), "sections": (table, len(data) - table)}


def read_mutants(read, folder, data, regions, seed):
    rng = random.Random(seed)
    paths = [folder / f"mutant{i}" for i in range(ROUNDS)]
    for path in paths:
        path.write_bytes(mutate(data, regions, rng))
    found = read("all", *paths)
    assert len(found["file"]) >= ROUNDS and found["problem"] and found["range"]
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("command", [
    "gcc -g -O2", "gcc -gdwarf-4 -O2 -fdebug-types-section", "clang -g -O2 -fuse-ld=lld", "gcc -g -O2 -gsplit-dwarf",
    "gcc -g -O2 -gz -Wl,-z,pack-relative-relocs", "gcc -g -O2 -Wl,--compress-debug-sections=zstd",
    "g++ -g -O2 -std=c++17", "clang++ -gdwarf-4 -O2 -std=c++17"])
def test_mutated_programs(read, tmp_path, command):
    data = (read.compile(command, CLASSES) if "++" in command else read.compile(command)).read_bytes()
    read_mutants(read, tmp_path, data, regions_of(data), command)


def test_mutated_library_without_section_headers(read, tmp_path):
    program = read.copy("g++ -O2 -std=c++17 -shared -fPIC -s", tmp_path, CLASSES)
    regions = regions_of(program.read_bytes())
    drop_section_headers(program)
    read_mutants(read, tmp_path, program.read_bytes(), regions, "bare")


@pytest.mark.parametrize("part", ["dwz", "dwo"])
def test_mutated_parts(read, tmp_path, part):
    if part == "dwz":
        path = share(read.copy("gcc -g -O2", tmp_path), "common.dwz")
    else:
        run("g++", "-g", "-O2", "-std=c++17", "-gsplit-dwarf", "-fdebug-prefix-map=" + str(tmp_path) + "=.", *CLASSES,
            "-o", "sample", cwd=tmp_path)
        path = tmp_path / "sample-classes.dwo"
    data, rng = path.read_bytes(), random.Random(part)
    folders = [tmp_path / str(i) for i in range(ROUNDS)]
    for folder in folders:
        folder.mkdir()
        os.link(tmp_path / "sample", folder / "sample")
        (folder / path.name).write_bytes(mutate(data, regions_of(data), rng))
    found = read("definitions,signatures", *[folder / "sample" for folder in folders])
    assert len(found["file"]) >= ROUNDS and found["problem"] and found["parameter"]
    for folder in folders:
        shutil.rmtree(folder)


@pytest.mark.parametrize("section, said", [
    (".eh_frame", ".eh_frame"), (".debug_info", "DWARF"), (".debug_line", "DWARF"),
    (".note.stapsdt", "USDT"), (".strtab", "symbol names")])
def test_damage_is_named(read, tmp_path, section, said):
    program = read.copy("gcc -g -O2", tmp_path)
    offset, size = sections(program.read_bytes())[section]
    patch(program, offset, b"\xf7" * size)
    found = read("all", program)
    assert said in problems(found) and found["range"]


@pytest.mark.parametrize("claimed, said", [(1 << 40, "more than sonde will read"), (100, "damaged")])
def test_unpacked_size_is_bounded(read, tmp_path, claimed, said):
    program = read.copy("gcc -g -O2 -gz", tmp_path)
    offset, _ = sections(program.read_bytes())[".debug_info"]
    patch(program, offset + 8, struct.pack("<QQ", claimed, 1) + zlib.compress(bytes(500_000)))
    found = read("definitions", program)
    assert said in problems(found) and "damaged" in found["error"][0][0]
