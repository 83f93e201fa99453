"""The programs of the soak. Each works from go() until rest(), which fails if any result was wrong."""

import socket
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Callable

from harness import Lab
from processes import Process


class Subject:
    """`usual` and `wide` are the functions to trace in most rounds, and in the others."""

    def __init__(self, process: Process, usual: list[str], wide: list[str]) -> None:
        self.process, self.usual, self.wide = process, usual, wide
        self._untraced = ""

    def go(self) -> None:
        self.process.send("go")
        self.process.expect("going")

    def rest(self) -> None:
        result = self.process.ask("rest")
        self._untraced = self._untraced or result
        assert result.startswith("0 faults") and result == self._untraced, f"wrong result: {result}"

    def finish(self) -> None:
        self.process.finish()


class Redis(Subject):
    def __init__(self, lab: Lab) -> None:
        path = lab.folder / "redis.socket"
        server = lab.start("redis-server", "--port", 0, "--unixsocket", path, "--save", "")
        server.wait_for("eady to accept", server.out)
        super().__init__(server, ["*Command*", "dict*", "sds*"], ["*"])
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(60)
        self._socket.connect(str(path))
        self._replies = self._socket.makefile("rb")
        self._pool = ThreadPoolExecutor(1)
        self._load: Future[None] | None = None
        self._going, self._count = False, 0

    def _batch(self) -> None:
        requests, wanted = "", ""
        for count in range(self._count + 1, self._count + 51):
            requests += f"INCR n\r\nRPUSH l {count}\r\nLPOP l\r\nEVAL \"return ARGV[1]*2\" 0 {count}\r\n"
            wanted += f":{count}\r\n:1\r\n${len(str(count))}\r\n{count}\r\n:{2 * count}\r\n"
        self._count += 50
        self._socket.sendall(requests.encode())
        assert self._replies.read(len(wanted)) == wanted.encode(), "wrong replies"

    def _repeat(self) -> None:
        while self._going:
            self._batch()

    def go(self) -> None:
        self._going = True
        self._load = self._pool.submit(self._repeat)

    def rest(self) -> None:
        self._going = False
        assert self._load
        self._load.result()
        self._batch()

    def finish(self) -> None:
        self._socket.sendall(b"SHUTDOWN NOSAVE\r\n")
        self.process.wait()


def python(lab: Lab) -> Subject:
    return Subject(lab.target("python3.11", lab.store.programs / "soak_rounds.py"), ["PyDict_*", "PyObject_*"], ["*"])


def threads(lab: Lab) -> Subject:
    return Subject(lab.target(lab.compile("soak.cc")), ["*", "libc:malloc", "libc:free", "libc:pthread_*"],
                   ["*", "libc:*", "libstdc++:*", "libgcc_s:*"])


def rust(lab: Lab) -> Subject:
    return Subject(lab.target(lab.compile("soak.rs", "-O")), ["*"], ["*", "libgcc_s:*", "libc:malloc"])


def node(lab: Lab) -> Subject:
    return Subject(lab.target("node", lab.store.programs / "soak.js"), ["libc:malloc", "libc:free", "libc:epoll_*"],
                   ["*:uv_*", "*:*Json*", "*:*flate*"])


def busy(lab: Lab) -> Subject:
    """In malloc, dlopen, a vector loop and thread creation, all at once."""
    plugin = lab.compile("plugin.c", "-shared", "-fPIC", name="libplugin.so")
    process = lab.target(lab.compile("busy.c", "-mavx"), "malloc", "dlopen", "vectors", "threads",
                         env={"PLUGIN": str(plugin)})
    return Subject(process, ["*", "plugin:*", "libc:malloc", "libc:free", "libc:pthread_*"],
                   ["*", "plugin:*", "libc:*"])


SUBJECTS: dict[str, Callable[[Lab], Subject]] = {
    "node": node, "python": python, "redis": Redis, "c++": threads, "rust": rust, "busy": busy}
