"""Debian's own programs and libraries, whole."""

import os
import random
import re
import struct
from pathlib import Path

import pytest

from patching import compile_as, launch

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
SCRIPTS = {
    "python": ["/usr/bin/python3.11", "-c", "import json, re, zlib\n"
               "print(zlib.crc32(json.dumps([re.sub('1', 'x', str(i / 7)) for i in range(300)]).encode()))"],
    "perl": ["perl", "-e", "print join ',', sort grep /a/, map { sprintf '%x', $_ } 1..500"],
    "ruby": ["ruby", "--disable-gems", "-e", "p (1..300).map { |x| x.to_s * 2 }.sort.last(9)"],
}


@pytest.mark.once
@pytest.mark.parametrize("path", [f"{LIBRARIES}/libc.so.6", f"{LIBRARIES}/libstdc++.so.6", "/usr/bin/python3.11",
                                  f"{LIBRARIES}/libruby-3.1.so.3.1", "/usr/bin/redis-server",
                                  "/usr/lib/postgresql/15/bin/postgres"], ids=os.path.basename)
def test_nearly_everything_can_be_probed(lab, path):
    probes = lab.sonde("list", "--file", path, "--format", "json").json()["probes"]
    for kind in "entry", "return":
        refusals = [probe["refused"] for probe in probes if probe["kind"] == kind]
        assert len(refusals) > 3000 and refusals.count(None) >= 0.995 * len(refusals)


@pytest.mark.once
@pytest.mark.parametrize("name", SCRIPTS)
def test_no_exit_is_missed_in_an_interpreter(lab, name):
    """Only the program's own end unwinds anything, so any other such frame had an exit that was not found."""
    report = launch(lab, SCRIPTS[name], "*:*")
    assert len(report.functions) > 300
    assert not {name for name, totals in report.functions.items() if totals["unwound"] > 1} - set(report.refused)


@pytest.mark.parametrize("source, how", [("throws.cc", "g++ -g0"), ("shapes.c", "gcc -g0 -fno-pie -no-pie"),
                                         ("shapes.c", "gcc -s -fno-asynchronous-unwind-tables")])
def test_a_damaged_file_gives_an_error_or_a_list(lab, source, how):
    original = Path(compile_as(lab, source, how)).read_bytes()
    filled = [match.start() for match in re.finditer(rb"[^\0]", original)]
    headers = [*range(64 + 56 * 12), *range(struct.unpack_from("<Q", original, 0x28)[0], len(original))]
    rng, path, statuses = random.Random(how), lab.folder / "damaged", set()
    for _ in range(int(os.environ.get("SONDE_DAMAGE_ROUNDS", 40))):
        data = bytearray(original)
        for _ in range(rng.choice([1, 4, 16, 64])):
            at = rng.choice(rng.choice([filled, filled, headers]))
            new = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff" * 8, bytes(8), b"\xff\xff\xff\x7f"])
            data[at:at + len(new)] = new
        path.write_bytes(data)
        statuses.add(lab.sonde("list", "--file", path, status=None).status)
        assert statuses <= {0, 1}
    assert 0 in statuses
