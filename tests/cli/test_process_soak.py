"""A short run of ./dev soak."""

import subprocess
import sys

import pytest

from harness import TESTS


@pytest.mark.once
def test_short_soak(lab):
    result = subprocess.run([sys.executable, "-B", TESTS / "soak/soak.py", "--size", "12", "--seed", "1", "--sonde",
                             lab.sonde_path], capture_output=True, text=True, timeout=600)
    assert result.stdout.endswith("12 cycles, 12 kills, 0 faults\n"), result.stdout + result.stderr
