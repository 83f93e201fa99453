"""Children, new programs and libraries: followed exactly, or left unharmed."""

import json
import signal
import socket
from collections import Counter

import pytest

from processes import descendants_of, wait_until
from snapshot import mappings_of
from trial import SUMMARY, Trial, assert_pristine, children_of, counts, leftovers, wait_until_idle

POSTGRES = "/usr/lib/postgresql/15/bin"
LIBCS = pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])


def obedient(lab, *words, compiler="gcc"):
    return Trial(lab, lab.compile("obedient.c", compiler=compiler), *words)


def plugin(lab, *flags, compiler="gcc", name="libplugin.so"):
    return lab.compile("plugin.c", "-shared", "-fPIC", *flags, compiler=compiler, name=name)


def calls_by_pid(sonde):
    rows = map(json.loads, sonde.stdout.splitlines())
    return Counter(row["pid"] for row in rows if row["event"] in ("call", "enter"))


@LIBCS
@pytest.mark.parametrize("follow", [False, True])
def test_fork_vfork_and_spawn(lab, compiler, follow):
    trial = obedient(lab, compiler=compiler)
    sonde = trial.attach("-F", "tick", "--format", "jsonl", *["--follow"] * follow)
    for line in "work 1", "fork 20", "vfork 150", "work 2", "spawn 40", "work 4":
        trial.ask(line)
    calls = calls_by_pid(sonde.interrupt())
    assert calls.pop(trial.pid) == 7
    assert sorted(calls.values()) == ([20, 40, 300] if follow else [])
    trial.conclude()


@pytest.mark.parametrize("follow", [False, True])
def test_a_child_that_outlives_the_trace_is_restored(lab, follow):
    trial = obedient(lab)
    sonde = trial.attach("-F", "tick", "--format", "jsonl", *["--follow"] * follow)
    trial.ask("child")
    trial.ask("work 5")
    child, = children_of(trial.pid)
    assert leftovers(child)
    assert calls_by_pid(sonde.interrupt()) == ({child: 5} if follow else {})
    assert_pristine(child)
    trial.ask("work 6")
    trial.conclude()


def test_children_that_exist_already(lab):
    trial = obedient(lab, "child", "", "child", "")
    child, grandchild = descendants_of(trial.pid)
    sonde = trial.attach("-F", "tick", "--format", "jsonl", "--follow")
    trial.ask("work 5")
    assert calls_by_pid(sonde.interrupt()) == {grandchild: 5}
    assert_pristine(child)
    assert_pristine(grandchild)
    trial.conclude()


@LIBCS
@pytest.mark.parametrize("word", ["exec", "thread-exec"])
def test_exec_is_followed(lab, word, compiler):
    trial = obedient(lab, "crowd", "2", compiler=compiler)
    sonde = trial.count("-F", "tick", "--follow")
    trial.ask("work 1")
    assert trial.ask(f"{word} /no/such/program") == "2"
    trial.ask("work 20")
    assert trial.ask(word) == "ready"
    trial.ask("work 300")
    assert counts(sonde.interrupt()) == {"tick": 321}
    assert_pristine(trial.pid)
    trial.assert_same_as_untraced()


def test_exec_ends_a_trace_that_does_not_follow(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("work 3")
    trial.ask("exec")
    trial.ask("work 40")
    assert counts(sonde.wait()) == {"tick": 3} and "--follow" in sonde.stderr
    assert_pristine(trial.pid)
    trial.assert_same_as_untraced()


def test_scripts_pipelines_and_programs_that_cannot_be_probed(lab):
    program, script = lab.compile("obedient.c"), lab.folder / "script"
    narrow = lab.compile("obedient.c", "-m32", "-w", name="narrow")
    script.write_text(f"#!/bin/sh\n{program} work 1 quit 0 | {program} work 20 quit 0\nno-such-command 2>/dev/null\n"
                      f"{narrow} work 5 quit 4\necho $?\nexec env {program} work 300 quit 3\n")
    script.chmod(0o755)
    sonde = lab.sonde("calls", "-F", "tick", "--follow", "-o", "report.json", "--summary", "--", script, status=3)
    assert sonde.stdout == lab.run(script, status=3).stdout == "4\n"
    assert "32-bit" in sonde.stderr
    row, = json.loads((lab.folder / "report.json").read_text())["functions"]
    assert row["calls"] == 321


@pytest.mark.parametrize("follow", [False, True])
def test_a_daemon_that_forks_twice(lab, follow):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick", *["--follow"] * follow)
    trial.ask("work 1")
    trial.ask("daemon")
    trial.send("shell echo $PPID >daemon")
    trial.process.line()
    daemon = int((lab.folder / "daemon").read_text())
    trial.ask("work 20")
    assert counts(sonde.interrupt() if follow else sonde.wait()) == {"tick": 21 if follow else 1}
    assert_pristine(daemon)
    trial.assert_same_as_untraced()


def test_many_short_children(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick", "--follow")
    for _ in range(25):
        for word in "fork", "vfork", "spawn":
            trial.ask(f"{word} 5")
    assert counts(sonde.interrupt()) == {"tick": 25 * 20}
    trial.conclude()


def test_nginx(lab):
    (lab.folder / "nginx.conf").write_text("""daemon off; worker_processes 2; pid nginx.pid; error_log stderr; events {}
        http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
               scgi_temp_path t; server { listen unix:socket; return 200 "hello"; } }""")
    nginx = lab.start("nginx", "-p", lab.folder, "-c", "nginx.conf", "-e", "stderr")
    wait_until(lambda: len(children_of(nginx.pid)) == 2, "nginx has its workers")

    def fetch():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(lab.folder / "socket"))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert client.makefile("rb").read().endswith(b"\r\n\r\nhello")

    fetch()
    old = set(children_of(nginx.pid))
    sonde = lab.attach("calls", "-p", nginx.pid, "--follow", "--on-full", "wait", *SUMMARY)
    for _ in range(20):
        fetch()
    nginx.signal(signal.SIGHUP)
    wait_until(lambda: not old & set(children_of(nginx.pid)), "the workers are replaced")
    for _ in range(30):
        fetch()
    assert counts(sonde.interrupt())["ngx_http_process_request"] == 50
    for pid in nginx.pid, *children_of(nginx.pid):
        assert_pristine(pid)
    fetch()
    nginx.signal(signal.SIGQUIT)
    assert nginx.wait().stderr == ""


@pytest.mark.once
def test_postgres(lab):
    lab.run(f"{POSTGRES}/initdb", "--no-sync", "-A", "trust", "data")
    server = lab.start(f"{POSTGRES}/postgres", "-D", "data", "-k", lab.folder, "-h", "", "-F")
    server.wait_for("ready to accept connections")
    psql = f"{POSTGRES}/psql", "-h", lab.folder, "-At", "postgres"
    session = lab.start(*psql)
    assert session.ask("select 1;") == "1"
    sonde = lab.attach("calls", "-p", server.pid, "--follow", "-F", "pg_parse_query", "-F", "Exec*", "-F", "heap_*",
                       "--on-full", "wait", *SUMMARY)
    query = "select sum(n) from generate_series(1, 1000) n;"
    for _ in range(3):
        assert session.ask(query) == "500500"
        assert lab.run(*psql, "-c", query).stdout == "500500\n"
    assert session.ask("select 1/0; select 2;") == "2"
    assert counts(sonde.interrupt())["pg_parse_query"] == 8
    assert_pristine(server.pid)
    assert_pristine(int(session.ask("select pg_backend_pid();")))
    session.finish()
    server.interrupt()


@LIBCS
def test_a_waiting_probe_sees_the_constructor(lab, compiler):
    trial = obedient(lab, compiler=compiler)
    sonde = trial.count("-F", "plugin:plugin_*")
    assert trial.ask(f"load {plugin(lab, compiler=compiler)}") == "0"
    trial.ask("use 6")
    assert counts(sonde.interrupt()) == {"plugin_start": 1, "plugin_work": 1, "plugin_step": 6}
    assert_pristine(trial.pid)
    trial.ask("use 7")
    trial.conclude()


def test_reloads_and_another_library_at_the_same_address(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "plugin:plugin_*")
    places, sizes = set(), set()
    for library in [plugin(lab), plugin(lab, "-DOTHER", name="libother.so")] * 4:
        trial.ask(f"load {library}")
        places.add(min(each.start for each in mappings_of(trial.pid) if each.name == str(library)))
        trial.ask("use 5")
        trial.ask("unload")
        sizes.add(len(leftovers(trial.pid)))
    assert len(places) == 1 and len(sizes) == 1
    assert counts(sonde.interrupt()) == {"plugin_start": 4, "plugin_work": 4, "plugin_step": 20}
    trial.conclude()


@pytest.mark.parametrize("again", [False, True])
def test_a_library_is_replaced_while_sonde_is_dead(lab, again):
    trial = obedient(lab)
    sonde = trial.count("-F", "plugin:plugin_*")
    trial.ask(f"load {plugin(lab)}")
    sonde.signal(signal.SIGKILL)
    sonde.wait(-signal.SIGKILL)
    trial.ask("unload")
    trial.ask(f"load {plugin(lab) if again else plugin(lab, '-DOTHER', name='libother.so')}")
    lab.sonde("clean", "-p", trial.pid)
    trial.ask("use 5")
    assert_pristine(trial.pid)
    trial.conclude()


def test_a_followed_child_loads_a_library(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "plugin:plugin_step", "--follow")
    trial.ask("child")
    trial.ask(f"load {plugin(lab)}")
    trial.ask("use 5")
    assert counts(sonde.interrupt()) == {"plugin_step": 5}
    child, = children_of(trial.pid)
    wait_until_idle(child)
    assert_pristine(child)
    trial.conclude()
