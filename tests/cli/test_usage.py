"""What all commands share: help, the version, and wrong usage."""

import re

import pytest


def commands(lab):
    listing = lab.sonde("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_version(lab):
    assert re.fullmatch(r"sonde \d+\.\d+\.\d+\n", lab.sonde("--version").stdout)


def test_help_of_every_command_opens_with_examples(lab):
    names = commands(lab)
    assert "doctor" in names
    for name in names:
        text = lab.sonde(name, "--help").stdout
        lines = text.splitlines()
        assert lines[0].startswith(f"sonde {name}: ") and lines[2] == "Examples:" and f"sonde {name}" in lines[3]
        assert lab.sonde("help", name).stdout == text


@pytest.mark.parametrize("arguments, said", [
    ([], "no command given"),
    (["docter"], "did you mean doctor?"),
    (["--verison"], "did you mean --version?"),
    (["help", "docter"], "did you mean doctor?"),
    (["doctor", "--pdi", "1"], "did you mean --pid?"),
    (["doctor", "-p"], "-p needs a value"),
    (["doctor", "4054"], "-p 4054"),
    (["doctor", "\x1b[2J"], r"unexpected operand '\x1b[2J'"),
])
def test_wrong_usage_exits_with_2(lab, arguments, said):
    result = lab.sonde(*arguments, status=2)
    assert said in result.stderr and "--help" in result.stderr
    assert result.stdout == ""


def test_help_that_cannot_be_written_fails(lab):
    with open("/dev/full", "w") as full:
        assert "No space left" in lab.sonde("--help", stdout=full, status=1).stderr
