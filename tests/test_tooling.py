"""The harness and the include check notice what they are there to notice."""

import os
import select
import subprocess
import sys

import pytest

from harness import ROOT, Lab
from processes import descendants_of, read_status, wait_until
from snapshot import Snapshot

pytestmark = pytest.mark.once

MEDDLER = """
import mmap, os, signal, sys
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
"""


def test_targets_are_unprivileged(lab):
    status = read_status(lab.target(lab.compile("guarded.c")).pid)
    assert "0" not in status["Uid"].split() and int(status["CapEff"], 16) == 0


@pytest.mark.parametrize("deed, noticed", [
    ("os.dup(1)", "descriptors changed"),
    ("signal.signal(signal.SIGUSR1, print)", "SigCgt"),
    ("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])", "SigBlk"),
    ("kept = mmap.mmap(-1, 4096)", "mapping added"),
])
def test_snapshot_notices_changed_state(lab, deed, noticed):
    target = lab.target("/usr/bin/python3", "-c", MEDDLER)
    before = Snapshot(target.pid)
    before.assert_untouched()
    target.ask(deed)
    with pytest.raises(AssertionError, match=noticed):
        before.assert_untouched()


@pytest.mark.parametrize("name", ["guarded", "[vdso]"])
def test_snapshot_notices_one_changed_byte(lab, name):
    target = lab.target(lab.compile("guarded.c"))
    before = Snapshot(target.pid)
    mapping = next(each for each in before.code if each.name.endswith(name))
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), bytes([before.code[mapping][-1] ^ 1]), mapping.end - 1)
    with pytest.raises(AssertionError, match="code changed: 1 bytes"):
        before.assert_restored()


def test_closing_ends_descendants_and_fails_on_a_sanitizer_report(lab, store):
    inner = Lab(store, lab.sonde_path)
    shell = inner.target("sh", "-c", "echo '==1==ERROR: AddressSanitizer: x' >&2; setsid sleep 600 & echo ready; wait")
    child, = wait_until(lambda: descendants_of(shell.pid), "the child exists")
    watch = os.pidfd_open(child)
    with pytest.raises(AssertionError, match="a sanitizer report"):
        inner.close()
    assert select.select([watch], [], [], 60)[0]
    os.close(watch)


def test_waits_time_out(lab):
    silent = lab.start("cat")
    with pytest.raises(AssertionError, match="no further line"):
        silent.line(timeout=0.01)
    with pytest.raises(AssertionError, match="no exit"):
        silent.wait(timeout=0.01)


def test_include_check(tmp_path):
    (tmp_path / "meson.build").write_text("folders = ['low',\n 'high']\n")
    for name, included in {"low/a.c": "high/b.h", "high/b.c": "low/a.h", "high/c.c": "b.h"}.items():
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(f'#include "{included}"\n')
    result = subprocess.run([sys.executable, ROOT / "tools/check_includes.py", tmp_path], capture_output=True,
                            text=True, timeout=60)
    assert result.returncode == 1
    assert [line.partition(":")[0] for line in result.stderr.splitlines()] == ["src/high/c.c", "src/low/a.c"]
