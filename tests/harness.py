"""Runs sonde and its targets as a user would: unprivileged, in a scratch folder. A typical test:

    def test_counts_calls(lab):
        target = lab.target(lab.compile("adder.c", "-O2"))
        before = Snapshot(target.pid)
        sonde = lab.attach("calls", "-p", target.pid, "--summary", "--format", "json")
        assert target.ask("100") == "5050"
        report = sonde.interrupt().json()
        before.assert_restored()
        target.finish()
"""

import fcntl
import hashlib
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from processes import TIMEOUT, Process

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
COMPILERS = {".c": "gcc", ".S": "gcc", ".cc": "g++", ".rs": "rustc", ".go": "go"}
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|Sanitizer has encountered|:\d+: runtime error: ")


class Store:
    """Files that are made once a run, for all workers. Anyone may read them, which is not so for the checkout."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def make(self, key, name, build):
        """The path of a file called `name`, which build(path) makes the first time that `key` is asked for."""
        home = self.folder / hashlib.sha256(repr((key, name)).encode()).hexdigest()[:12]
        home.mkdir(exist_ok=True)
        with open(home / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / ".done").exists():
                build(home / name)
                (home / ".done").touch()
        return home / name

    def copy(self, path):
        return self.make(path, path.name, lambda copy: shutil.copy(path, copy) and copy.chmod(0o755))

    @property
    def programs(self):
        """A copy of tests/programs."""
        def copy(folder):
            shutil.copytree(TESTS / "programs", folder, copy_function=shutil.copyfile)
            for each in [folder, *folder.rglob("*/")]:
                each.chmod(0o755)
        return self.make("sources", "programs", copy)

    def compile(self, source, *flags, compiler=None, name=None):
        """Builds a file of tests/programs. C and C++ get -g -O2 -pthread, and then `flags`, which override them."""
        path = self.programs / source
        compiler = compiler or COMPILERS[path.suffix]
        flags = [str(flag) for flag in flags]

        def build(output):
            if compiler == "go":
                command = ["go", "build", "-o", output, *flags, path]
            elif compiler == "rustc":
                command = ["rustc", "-g", path, "-o", output, *flags]
            else:
                command = [compiler, "-g", "-O2", "-pthread", "-D_GNU_SOURCE=", path, "-o", output, *flags]
            result = subprocess.run(command, cwd=self.programs, capture_output=True, text=True, timeout=5 * TIMEOUT,
                                    env={**os.environ, "GOCACHE": str(self.folder / "go-cache")})
            assert result.returncode == 0, f"cannot compile {source}:\n{result.stderr}"
        return self.make((source, compiler, flags), name or path.stem, build)


class Lab:
    """One test's folder and processes. Those run as `nobody` if the tests run as root, unless given root=True."""

    def __init__(self, store, sonde):
        self.store = store
        self.compile = store.compile
        self.sonde_path = store.copy(sonde)
        self.user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(dir=store.folder, prefix="lab-"))
        self.folder.chmod(0o755)
        if self.user:
            os.chown(self.folder, self.user.pw_uid, self.user.pw_gid)
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": str(self.folder), "LANG": "C.UTF-8",
            "TMPDIR": str(self.folder), "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        }
        self._processes = []

    def start(self, *argv, root=False, user=None, env=None, stdout=None):
        """Starts any program. `user` names another account to run as; `env` adds to a minimal environment."""
        account = pwd.getpwnam(user) if user else None if root else self.user
        process = Process(argv, cwd=self.folder, env={**self.env, **(env or {})}, user=account, stdout=stdout)
        self._processes.append(process)
        return process

    def run(self, *argv, status=0, timeout=TIMEOUT, **how):
        """Runs any program to its end, with no input."""
        return self.start(*argv, **how).finish(status, timeout)

    def target(self, *argv, **how):
        """Starts a program that follows programs/step.h, and waits until it is ready."""
        return self.start(*argv, **how).expect("ready")

    def sonde(self, *arguments, **how):
        """Runs sonde to its end. Takes what run() takes."""
        return self.run(self.sonde_path, *arguments, **how)

    def start_sonde(self, *arguments, **how):
        return self.start(self.sonde_path, *arguments, **how)

    def attach(self, *arguments, **how):
        """Starts sonde, and waits until every probe is live."""
        return self.start_sonde(*arguments, **how).wait_attached()

    def close(self):
        """Ends every process, tracers before their targets. Fails if a sanitizer reported anything."""
        faults = []
        for process in reversed(self._processes):
            try:
                process.end()
            except AssertionError as error:
                faults.append(str(error))
        faults += [f"a sanitizer report came from {each}" for each in self._processes
                   if SANITIZER_REPORT.search(each.stderr)]
        shutil.rmtree(self.folder, ignore_errors=True)
        assert not faults, "\n".join(faults)
