"""The fixtures of the command-line tests. A test that uses `lab` runs once for each --build."""

import os
import shutil
import tempfile

import pytest

from harness import ROOT, Lab, Store

STORE = "SONDE_TEST_STORE"  # how xdist's workers learn the folder that they share


def pytest_addoption(parser):
    parser.addoption("--build", action="append", metavar="FOLDER", help="test FOLDER/sonde (default: build)")


def pytest_configure(config):
    os.umask(0o022)
    if not hasattr(config, "workerinput"):
        folder = os.environ[STORE] = tempfile.mkdtemp(prefix="sonde-tests-", dir="/tmp")
        os.chmod(folder, 0o755)
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        builds = metafunc.config.getoption("build") or ["build"]
        metafunc.parametrize("build", builds[:1] if metafunc.definition.get_closest_marker("once") else builds)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture(scope="session")
def store():
    return Store(os.environ[STORE])


@pytest.fixture
def lab(store, build):
    lab = Lab(store, ROOT / build / "sonde")
    yield lab
    lab.close()
