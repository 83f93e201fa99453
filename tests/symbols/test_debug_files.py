"""Every form of debug information gives the same answers, a missing part is named, and a namesake is never used."""

import http.server
import lzma
import os
import shutil
import threading

import pytest

from elf_tools import LIBC, PROGRAMS, SAMPLE, build_id, build_id_path, problems, run, separate, share

PLAIN = "gcc -g -O2"
OTHER_BUILD = "gcc -g -O1"
TOPICS = "symbols,definitions,lines,signatures"


def answers(found):
    assert found["definition"] and found["line"] and found["parameter"], problems(found)
    assert not problems(found)
    return [found[kind] for kind in ("definition", "line", "function", "parameter")]


@pytest.fixture
def expected(read):
    return answers(read(TOPICS, read.compile(PLAIN)))


@pytest.mark.parametrize("compiler", [
    "gcc", "clang", "clang -fuse-ld=lld", "gcc -flto -rdynamic", "gcc -O0", "clang -O0"])
def test_definitions_and_lines_match_the_source(read, compiler):
    name, _, flags = compiler.partition(" ")
    found = read(TOPICS, read.compile(f"{name} -g -O2 {flags}"))
    definitions = {name: (path, int(line)) for name, path, line in found["definition"]}
    for function in "numbers", "records", "with_cold_part", "main", "elsewhere":
        path, line = definitions[function]
        assert path == str(SAMPLE[function == "elsewhere"])
        assert f" {function}(" in open(path).readlines()[line - 1]
    header = PROGRAMS / "shapes.h"
    marked = [i for i, text in enumerate(header.read_text().splitlines(), 1) if "in mark" in text]
    assert [str(header), str(marked[0])] in [each[1:] for each in found["line"]]


@pytest.mark.parametrize("compiler", ["gcc", "clang", "clang -ffunction-sections"])
@pytest.mark.parametrize("form", [
    "-gdwarf-4", "-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf", "-gdwarf-5 -gdwarf64"])
def test_versions_and_split_dwarf(read, compiler, form):
    def build(flags):
        def make(output):
            run(*compiler.split(), "-g", "-O2", *flags.split(), "-c", *SAMPLE, cwd=output.parent)
            run("gcc", "sample.o", "other.o", "-o", output, cwd=output.parent)
        return read.store.make((compiler, flags), "sample", make)
    assert answers(read(TOPICS, build(form))) == answers(read(TOPICS, build("-gdwarf-5")))


@pytest.mark.parametrize("form", ["-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gsplit-dwarf"])
def test_type_units(read, expected, form):
    assert answers(read(TOPICS, read.compile(f"{PLAIN} {form} -fdebug-types-section"))) == expected


def test_lines_agree_with_addr2line(read):
    program = read.compile(PLAIN)
    lines = read("lines", program)["line"]
    theirs = run("addr2line", "-e", program, *[each[0] for each in lines]).splitlines()
    assert [f"{path}:{line}" for _, path, line in lines] == [each.split(" (")[0] for each in theirs] != []


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(read, expected, tmp_path, method):
    program = read.copy(PLAIN, tmp_path)
    run("objcopy", f"--compress-debug-sections={method}", program)
    assert program.stat().st_size < read.compile(PLAIN).stat().st_size
    assert answers(read(TOPICS, program)) == expected


@pytest.mark.parametrize("identity", ["--build-id", "--build-id=none"])
@pytest.mark.parametrize("place", ["bin", "bin/.debug", "usr/lib/debug/bin"])
def test_debug_link(read, tmp_path, place, identity):
    command = f"{PLAIN} -Wl,{identity}"
    program, debug = read.copy(command, tmp_path / "bin"), tmp_path / place / "sample.debug"
    separate(program, debug, link=True)
    found = read(TOPICS, "/bin/sample", root=tmp_path)
    assert answers(found) == answers(read(TOPICS, read.compile(command)))
    assert found["dwarf"] == [[str(debug)]]

    separate(read.copy(f"{OTHER_BUILD} -Wl,{identity}", tmp_path / "other"), debug)
    found = read(TOPICS, "/bin/sample", root=tmp_path)
    assert f"{debug} is not used" in problems(found)
    assert not found["definition"] and "numbers" not in [each[2] for each in found["symbol"]]


def test_debug_link_is_looked_for_beside_the_real_file(read, expected, tmp_path):
    program = read.copy(PLAIN, tmp_path / "real")
    separate(program, tmp_path / "real/sample.debug", link=True)
    (tmp_path / "alias").symlink_to(program)
    assert answers(read(TOPICS, tmp_path / "alias")) == expected


def test_missing_debug_link_is_named(read, tmp_path):
    program = read.copy(PLAIN, tmp_path)
    separate(program, tmp_path / "gone.debug", link=True)
    os.unlink(tmp_path / "gone.debug")
    found = read(TOPICS, program)
    assert "gone.debug" in problems(found) and "no debug information" in found["error"][0][0]
    assert build_id(program) in found["remedy"][-1][0]


def test_build_id(read, expected, tmp_path):
    program = read.copy(PLAIN, tmp_path)
    debug = build_id_path(tmp_path, program)
    separate(program, debug)
    assert answers(read(TOPICS, "/sample", root=tmp_path)) == expected
    separate(read.copy(OTHER_BUILD, tmp_path / "other"), debug)
    found = read(TOPICS, "/sample", root=tmp_path)
    assert not found["definition"] and "another build" in problems(found)


def test_sondes_own_root_comes_second(read, tmp_path):
    shutil.copy(LIBC, tmp_path / "libc")
    inside = build_id_path(tmp_path, LIBC)
    own = "/" + str(inside.relative_to(tmp_path))
    separate(read.copy(PLAIN, tmp_path), inside)
    assert read("definitions", "/libc", root=tmp_path)["dwarf"] == [[own]]
    shutil.copy(own, inside)
    assert read("definitions", "/libc", root=tmp_path)["dwarf"] == [[str(inside)]]


def test_links_stay_inside_the_root(read, expected, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside.debug"
    program = read.copy(PLAIN, root)
    link = build_id_path(root, program)
    separate(program, outside)
    for target in outside, os.path.relpath(outside, link.parent), link.name:
        link.symlink_to(target)
        assert read(TOPICS, "/sample", root=root)["dwarf"] == [["-"]]
        link.unlink()
    os.mkfifo(link)
    assert read(TOPICS, "/sample", root=root)["dwarf"] == [["-"]]

    shutil.copy(outside, root / "inside.debug")
    for target in "/inside.debug", "../" * 20 + "inside.debug":
        link.unlink()
        link.symlink_to(target)
        assert answers(read(TOPICS, "/sample", root=root)) == expected


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]])
@pytest.mark.parametrize("name", ["common.dwz", "/bin/common.dwz"])
def test_dwz(read, expected, tmp_path, name, flags):
    common = share(read.copy(PLAIN, tmp_path / "bin"), name, *flags)
    assert answers(read(TOPICS, "/bin/sample", root=tmp_path)) == expected

    common.unlink()
    found = read(TOPICS, "/bin/sample", root=tmp_path)
    assert f"dwz file {name}" in problems(found) and found["line"] == expected[1]
    assert all(each in expected[2] or "incomplete" in each[2] or each[1] == "?" for each in found["function"])

    shutil.copy(share(read.copy("gcc -g -O2 -funsigned-char", tmp_path / "other"), name, *flags), common)
    assert "another build" in problems(read(TOPICS, "/bin/sample", root=tmp_path))


def test_dwz_file_is_found_by_build_id(read, expected, tmp_path):
    program = read.copy(PLAIN, tmp_path)
    common = share(program, "/nowhere/common.dwz")
    common.rename(build_id_path(tmp_path, common))
    separate(program, build_id_path(tmp_path, program))
    assert answers(read(TOPICS, "/sample", root=tmp_path)) == expected


def test_dwo_files_that_are_moved_stale_or_missing(read, expected, tmp_path):
    built, moved = tmp_path / "built", tmp_path / "moved"
    built.mkdir()
    run(*PLAIN.split(), "-gsplit-dwarf", *SAMPLE, "-o", "sample", cwd=built)
    built.rename(moved)
    assert answers(read(TOPICS, moved / "sample")) == expected

    def functions():
        found = read(TOPICS, moved / "sample")
        assert "sample-other.dwo" in problems(found) and found["line"] == expected[1]
        return {each[0] for each in found["function"]}
    rest = {each[0] for each in expected[2]} - {"elsewhere"}
    shutil.copy(moved / "sample-sample.dwo", moved / "sample-other.dwo")
    assert functions() == rest
    os.unlink(moved / "sample-other.dwo")
    assert functions() == rest
    os.mkfifo(moved / "sample-other.dwo")
    assert functions() == rest


def test_mini_debug_info_gives_names(read, tmp_path):
    program, mini = read.copy(PLAIN, tmp_path), tmp_path / "mini"
    separate(program, mini)
    run("objcopy", "--strip-debug", mini)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={mini}", program)
    assert read("ranges", program)["range"] == read("ranges", read.compile(PLAIN))["range"]

    mini.write_bytes(mini.read_bytes()[:-40])
    run("objcopy", f"--update-section=.gnu_debugdata={mini}", program)
    assert "MiniDebugInfo" in problems(read("ranges", program))


@pytest.fixture
def server(tmp_path):
    """A debuginfod server on loopback, with the `files` that a test gives it by build id."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            mock.requests.append(self.path)
            _, _, digits, kind = self.path.split("/")
            if kind != "debuginfo" or digits not in mock.files:
                return self.send_error(404)
            body = mock.files[digits].read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.files, mock.requests = {}, []
        mock.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{mock.server_port}",
                    "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
        thread = threading.Thread(target=mock.serve_forever, args=[0.01])
        thread.start()
        yield mock
        mock.shutdown()
        thread.join()


def test_debuginfod_serves_a_debug_file_and_its_dwz_file(read, expected, tmp_path, server):
    program, debug = read.copy(PLAIN, tmp_path), tmp_path / "served"
    assert answers(read(TOPICS, program, env=server.env)) == expected and not server.requests
    common = share(program, "/nowhere/common.dwz")
    separate(program, debug)
    server.files = {build_id(program): debug, build_id(common): common}
    assert not read(TOPICS, program)["definition"] and not server.requests
    assert answers(read(TOPICS, program, env=server.env)) == expected and len(server.requests) == 2


@pytest.mark.parametrize("has_namesake", [False, True])
def test_debuginfod_without_the_file(read, tmp_path, server, has_namesake):
    program = read.copy(PLAIN, tmp_path)
    run("strip", program)
    server.files = {build_id(program): read.compile(OTHER_BUILD)} if has_namesake else {}
    found = read(TOPICS, program, env=server.env)
    assert len(server.requests) == 1 and not found["definition"]
    assert ("another build" in problems(found)) == has_namesake
