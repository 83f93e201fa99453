"""The fixture of the symbol reader's tests. A test that uses it runs once for each --build."""

import pytest

from elf_tools import Reader


@pytest.fixture
def read(build, store):
    return Reader(build, store)
