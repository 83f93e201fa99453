"""sonde calls --messages"""

import pytest

from call_tree import TO_FILE, read_rows, trace
from harness import TESTS

WRITERS = ("-F", "by_*", "-F", "at_length", "-F", "elsewhere")
EVERY_WAY = [
    ("by_printf", 1, "printf 7"), ("by_puts", 1, "puts"), ("by_pieces", 1, "abcdef"), ("by_inline_putc", 1, "inline"),
    ("by_perror", 2, "perror: No such file or directory"), ("by_stderr", 2, "stderr 7"),
    ("at_length", 1, f"<{'x' * 20000}>"), ("by_descriptor", 1, "write"), ("by_descriptor", 1, "writev"),
    ("by_descriptor", 1, "dprintf 7"), ("by_printf", 1, "printf 7")]


def messages(rows):
    return [((row["inside"] or [None])[-1], row["fd"], row["text"]) for row in rows if row["event"] == "message"]


def place_of(source, part):
    lines = (TESTS / "programs" / source).read_text().splitlines()
    return f"{source}:{next(number for number, line in enumerate(lines, 1) if part in line)}"


@pytest.mark.parametrize("compiler, flags, mode", [
    ("gcc", [], ""), ("gcc", [], "lines"), ("gcc", [], "unbuffered"), ("clang", ["-O0"], ""),
    ("gcc", ["-D_FORTIFY_SOURCE=2", "-fno-plt"], ""), ("gcc", ["-static"], ""),
    ("musl-gcc", [], ""), ("musl-gcc", ["-static"], "lines")])
def test_output_is_under_the_call_that_produced_it(lab, compiler, flags, mode):
    program = lab.compile("printer.c", *flags, compiler=compiler)
    sonde, rows = trace(lab, "--messages", *WRITERS, "--", program, mode)
    assert messages(rows) == EVERY_WAY
    assert sonde.stdout == lab.run(program, mode).stdout
    assert "cannot be probed" not in sonde.stderr


@pytest.mark.parametrize("arguments", [[], ["unsynchronised"]])
def test_streams_of_cxx(lab, arguments):
    program = lab.compile("streams.cc")
    _, rows = trace(lab, "--messages", "-l", "-F", "to_*", "-F", "at_length", "--", program, *arguments)
    assert messages(rows) == [
        ("to_cout", 1, "cout 1 1.5 end"), ("to_clog", 2, "clog"), ("to_cerr", 2, "cerr"),
        ("to_cout", 1, "cout 2 1.5 end"), ("at_length", 1, "x" * 20000), ("to_cout", 1, "cout 3 1.5 end")]
    assert next(row["source"] for row in rows if row["event"] == "message") == place_of("streams.cc", '"cout "')


def test_source_is_the_call_in_the_program(lab):
    _, rows = trace(lab, "--messages", "-l", "--", lab.compile("printer.c"))
    sources = {row["text"][:6]: row.get("source") for row in rows if row["event"] == "message"}
    for text, call in [("printf", '"printf %d'), ("puts", '"puts"'), ("perror", '"perror"'), ("dprint", "dprintf(")]:
        assert sources[text] == place_of("printer.c", call)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_each_thread_gets_its_own_lines(lab, compiler):
    _, rows = trace(lab, "--messages", "-F", "count", "--", lab.compile("printer.c", compiler=compiler), "threads")
    threads = [[row for row in rows if row["tid"] == tid] for tid in {row["tid"] for row in rows}]
    assert sorted(map(messages, threads)) == [[("count", 1, f"{n} {line}") for line in range(500)] for n in range(4)]


def test_followed_child(lab):
    _, rows = trace(lab, "--messages", "--follow", *WRITERS, "--", lab.compile("printer.c"), "fork")
    assert messages(rows) == [("by_puts", 1, "puts"), ("by_printf", 1, "printf 7")]
    assert len({row["pid"] for row in rows if row["event"] == "message"}) == 2


def test_only_what_was_written_is_shown(lab):
    _, rows = trace(lab, "--messages", "--", lab.compile("printer.c"), "part")
    assert messages(rows) == [("in_part", 1, "x" * 4096)]


def test_attaching_leaves_out_what_was_buffered_before(lab):
    target = lab.target(lab.compile("printer.c"), "steps")
    sonde = lab.attach("calls", "-p", target.pid, "--messages", *WRITERS, *TO_FILE)
    assert target.ask() == "done"
    sonde.interrupt()
    assert messages(read_rows(lab)) == [
        ("by_inline_putc", 1, "inline"), ("by_printf", 1, "printf 7"), (None, 1, "done")]
    assert target.finish().stdout.endswith("before\ninline\nprintf 7\n")


def test_says_when_there_is_nothing_to_watch(lab):
    sonde, rows = trace(lab, "--messages", "--", lab.compile("printer.c", "-static", "-s", compiler="musl-gcc"))
    assert "--messages found nothing to watch" in sonde.stderr and not messages(rows)


@pytest.mark.parametrize("command", [["ls", "-l", "/usr/lib"], ["cut", "-d:", "-f1", "/etc/passwd"]])
def test_the_messages_of_a_real_program_add_up_to_its_output(lab, command):
    sonde, rows = trace(lab, "--messages", "--", *command)
    pieces = [row["text"] + ("" if row.get("partial") else "\n") for row in rows if row.get("fd") == 1]
    assert pieces and "".join(pieces) == sonde.stdout


def test_a_thread_that_is_cancelled_while_printing_does_not_keep_its_turn(lab):
    _, rows = trace(lab, "--messages", *WRITERS, "--", lab.compile("printer.c"), "cancel")
    assert messages(rows)[-1] == ("by_stderr", 2, "stderr 7")


def test_a_stream_on_a_stack_that_is_gone_is_not_read(lab):
    _, rows = trace(lab, "--messages", *WRITERS, "--", lab.compile("printer.c"), "unmap")
    assert sorted(text for _, _, text in messages(rows)) == ["inline", "x7"]


def test_no_line_inside_the_c_library_is_given(lab):
    lab.sonde("calls", *TO_FILE, "--messages", "-l", "--", "cat", "missing", status=1)  # it calls error()
    rows = [row for row in read_rows(lab) if row["event"] == "message"]
    assert "No such file" in "".join(row["text"] for row in rows) and not any("source" in row for row in rows)
