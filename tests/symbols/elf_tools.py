"""Builds the programs of this folder in each form that debug information takes, and runs the driver on them."""

import collections
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

from harness import ROOT

PROGRAMS = Path(__file__).resolve().parent / "programs"
SAMPLE = [PROGRAMS / "sample.c", PROGRAMS / "other.c"]
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"


def run(*argv, **how):
    result = subprocess.run([str(each) for each in argv], capture_output=True, timeout=240, **how)
    last_file = re.findall(rb"^file\t.*", result.stdout, re.M)[-1:]
    assert result.returncode == 0, f"{argv[0]} failed {last_file}:\n{result.stderr.decode(errors='replace')}"
    return result.stdout.decode(errors="replace")


class Reader:
    def __init__(self, build, store):
        self.driver = ROOT / build / "tests" / "symbols-driver"
        self.store = store

    def __call__(self, topics, *paths, root="", env=None):
        """The driver's records, by kind. No debuginfod server is asked unless `env` names one."""
        output = run(self.driver, topics, root, *paths, env={"UBSAN_OPTIONS": "halt_on_error=1", **(env or {})})
        records = collections.defaultdict(list)
        for line in output.splitlines():
            kind, *fields = line.split("\t")
            records[kind].append(fields)
        return records

    def compile(self, command, sources=SAMPLE):
        """A program in a folder of its own, which tests must not change."""
        def build(output):
            run(*command.split(), *sources, "-o", output.name, cwd=output.parent)
        return self.store.make((command, sources), "sample", build)

    def copy(self, command, folder, sources=SAMPLE):
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(self.compile(command, sources), folder))


def problems(records):
    return "\n".join(fields[0] for fields in records["problem"])


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path))[1]


def build_id_path(root, program):
    digits = build_id(program)
    path = root / "usr/lib/debug/.build-id" / digits[:2] / f"{digits[2:]}.debug"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def separate(program, debug, link=False):
    """Moves the symbols and the DWARF of `program` to `debug`."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)


def share(program, name, *flags):
    """Has dwz move most of the DWARF of `program` to a file beside it, to which it then refers as `name`."""
    twin = shutil.copy(program, program.with_name("twin"))
    run("dwz", *flags, "-m", "common.dwz", "-M", name, program, twin, cwd=program.parent)
    os.unlink(twin)
    return program.with_name("common.dwz")


def sections(data):
    """{name: (offset, size)}"""
    table, = struct.unpack_from("<Q", data, 0x28)
    count, names_index = struct.unpack_from("<HH", data, 0x3c)
    headers = [struct.unpack_from("<IIQQQQ", data, table + 64 * i) for i in range(count)]
    names = data[headers[names_index][4]:]
    return {names[name:names.index(0, name)].decode(): (offset, size)
            for name, kind, _, _, offset, size in headers if kind != 8 and size}


def patch(path, offset, replacement):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(replacement)


def drop_section_headers(path):
    patch(path, 0x28, bytes(8))
    patch(path, 0x3c, bytes(4))
