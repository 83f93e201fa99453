"""Runs commands in a QEMU guest with Debian's kernel, for what needs other kernel settings than this machine has.

    guest = Guest(lab)
    guest.install(lab.sonde_path)
    guest.step("set", "sysctl kernel.yama.ptrace_scope=1")
    guest.step("doctor", "user sonde doctor")
    assert "ptrace_scope is 1" in guest.run()["doctor"].output

All steps run in order in one busybox shell, as root, in /tmp. `user COMMAND...` runs a command as nobody.
`target PROGRAM...` starts one that follows programs/step.h as nobody, waits until it is ready, and sets $pid. The guest
has no network and no disk.
"""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from harness import ROOT

KERNEL = ROOT / "build/guest/vmlinuz"  # ./dev test fetches it

PROLOGUE = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
exec >/dev/ttyS1 2>&1 </dev/null
chmod 1777 /tmp; cd /tmp
user() { su -p -s /bin/sh nobody -c 'exec "$0" "$@"' -- "$@"; }
target() {
    rm -f in out; mkfifo in out
    su -p -s /bin/sh nobody -c 'exec "$0" "$@"' -- "$@" 0<>in 1<>out &
    pid=$!
    read -r ready <out
}
"""
# Changing the line's settings waits until all output has left.
EPILOGUE = "stty -F /dev/ttyS1 -echo; poweroff -f\n"


class Outcome(NamedTuple):
    status: int
    output: str  # standard output and standard error


class Guest:
    def __init__(self, lab):
        self._lab = lab
        self._root = lab.folder / "guest"
        self._steps = {}
        for folder in "proc", "sys", "dev", "tmp", "etc":
            (self._root / folder).mkdir(parents=True)
        (self._root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n")
        (self._root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
        self.copy("/bin/busybox")

    def copy(self, path, to=None):
        inside = self._root / str(to or path).lstrip("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, inside)

    def install(self, program):
        """Puts a program on the guest's PATH, with the libraries that it needs."""
        self.copy(program, f"/usr/local/bin/{Path(program).name}")
        listing = subprocess.run(["ldd", program], capture_output=True, text=True, timeout=60).stdout
        for library in re.findall(r"(/\S+) \(0x", listing):
            self.copy(library)

    def step(self, name, commands):
        assert re.fullmatch(r"\S+", name) and name not in self._steps
        self._steps[name] = f'echo "@@begin {name}"\n{commands}\necho "@@end $?"\n'

    def _pack(self):
        (self._root / "init").write_text(PROLOGUE + "".join(self._steps.values()) + EPILOGUE)
        (self._root / "init").chmod(0o755)
        archive = self._lab.folder / "initramfs"
        with open(archive, "wb") as file:
            subprocess.run("find . | cpio --quiet -o -H newc -R 0:0", shell=True, cwd=self._root, stdout=file,
                           check=True, timeout=60)
        return archive

    def run(self, kernel_arguments="", timeout=240):
        """Boots, and gives the Outcome of each step by its name."""
        assert KERNEL.exists(), f"{KERNEL} is missing: ./dev test fetches it"
        kernel, results = self._lab.store.copy(KERNEL), self._lab.folder / "results"
        qemu = self._lab.start(
            "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "768", "-nic", "none", "-nodefaults",
            "-display", "none", "-no-reboot", "-serial", "stdio", "-serial", f"file:{results}", "-kernel", kernel,
            "-initrd", self._pack(), "-append", f"console=ttyS0 quiet panic=-1 {kernel_arguments}")
        try:
            qemu.wait(timeout=timeout)
        finally:
            said = results.read_text(errors="replace") if results.exists() else ""
            print(said)  # pytest shows it if the test fails
        found = re.findall(r"^@@begin (\S+)\n(.*?)@@end (\d+)$", said, re.MULTILINE | re.DOTALL)
        outcomes = {name: Outcome(int(status), output) for name, output, status in found}
        assert list(outcomes) == list(self._steps), f"the guest did not finish: {qemu}"
        return outcomes
