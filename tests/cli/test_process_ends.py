"""Targets that end, overflow or run wild, and reports that cannot be written."""

import json
import os
import re
import signal

import pytest

from processes import read_status, wait_until
from trial import Trial, assert_pristine, counts, leftovers


def obedient(lab, *words):
    return Trial(lab, lab.compile("obedient.c"), *words, env={"LD_BIND_NOW": "1"})  # lazy binding makes events


def peak_megabytes(process):
    return int(read_status(process.pid)["VmHWM"].split()[0]) // 1024


@pytest.mark.parametrize("end", ["quit 3", "die 11", "die 6", "die 9"])
def test_the_report_holds_all_up_to_the_end(lab, end):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.send("work 100000")
    trial.send(end)
    assert counts(sonde.wait()) == {"tick": 100000}
    trial.assert_same_as_untraced()


def test_a_command_that_crashes_gives_its_status(lab):
    sonde = lab.sonde("calls", "-F", "tick", "--summary", "--format", "json", "--", lab.compile("obedient.c"),
                      "work", 77, "die", 11, status=128 + signal.SIGSEGV)
    assert counts(sonde) == {"tick": 77}


def test_the_first_thread_exits_first(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("work 1")
    assert trial.ask("leave") == "ready"
    trial.ask("work 20")
    assert counts(sonde.interrupt()) == {"tick": 21}
    assert_pristine(trial.pid)
    sonde = trial.count("-F", "tick")
    trial.ask("work 300")
    trial.assert_same_as_untraced()
    assert counts(sonde.wait()) == {"tick": 300}


def events_of(sonde):
    return tuple(map(int, re.search(r"(\d+) events?, (\d+) lost", sonde.stderr).groups()))


@pytest.mark.parametrize("stopped", [False, True])
def test_delivered_and_dropped_add_up(lab, stopped):
    trial = obedient(lab)
    sonde = trial.attach("-F", "tick", "--summary")
    for _ in range(2):
        sonde.signal(signal.SIGSTOP if stopped else signal.SIGCONT)
        trial.ask("work 500000")
        trial.ask("threads 2500")
        sonde.signal(signal.SIGCONT)
    delivered, dropped = events_of(sonde.interrupt())
    assert delivered + dropped == 2 * 2 * (500000 + 2 * 2500)
    assert dropped or not stopped
    trial.conclude()


def test_full_disk(lab):
    trial = obedient(lab)
    sonde = trial.attach("-F", "tick", "--on-full", "wait", "-o", "/dev/full")
    trial.ask("work 1000000")
    assert "No space left on device" in sonde.wait(1).stderr
    trial.conclude()


def test_closed_pipe(lab):
    trial = obedient(lab)
    reader, writer = os.pipe()
    sonde = trial.attach("-F", "tick", "--on-full", "wait", stdout=writer)
    os.close(reader)
    os.close(writer)
    trial.ask("work 1000000")
    assert "Broken pipe" in sonde.wait(1).stderr
    trial.conclude()


def test_a_reader_that_stops_reading(lab):
    trial = obedient(lab)
    reader, writer = os.pipe()
    sonde = trial.attach("-F", "tick", "--on-full", "wait", "--format", "jsonl", stdout=writer)
    os.close(writer)
    trial.ask("work 1000000")
    sonde.signal(signal.SIGINT)
    wait_until(lambda: not leftovers(trial.pid), "the probes are out")
    trial.assert_restored()
    with open(reader, "rb") as pipe:
        assert json.loads(pipe.readlines()[-1])["lost"] > 0
    assert sum(events_of(sonde.wait())) == 2000000
    trial.conclude()


def test_two_thousand_threads(lab):
    trial = obedient(lab, "crowd", "2000")
    sonde = trial.count("-F", "tick")
    for _ in range(3):
        trial.ask("stir")
    assert counts(sonde.interrupt()) == {"tick": 2000 * 10 * 3}
    trial.conclude()


@pytest.mark.once
def test_a_hundred_thousand_short_threads(lab):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    for _ in range(4):
        trial.ask("threads 5000")
    early = peak_megabytes(sonde), peak_megabytes(trial)
    for _ in range(16):
        trial.ask("threads 5000")
    assert peak_megabytes(sonde) < early[0] + 24 and peak_megabytes(trial) < early[1] + 24
    assert counts(sonde.interrupt()) == {"tick": 200000}
    trial.conclude()


NOISE = {"all": "0 4400000", "flags": "20 28", "rings": "40000 400000"}


@pytest.mark.parametrize("part", NOISE)
def test_noise_in_the_shared_memory_is_reported(lab, part):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick")
    trial.ask("work 5")
    sonde.signal(signal.SIGSTOP)  # or it would be gone before the target has run on the noise
    trial.ask(f"scribble {NOISE[part]} 1")
    trial.ask("work 100000")
    trial.ask("threads 3")
    sonde.signal(signal.SIGCONT)
    assert "is damaged" in sonde.wait(1).stderr
    sonde.json()
    trial.conclude()


@pytest.mark.parametrize("part", ["40 1000", "1000 2000", "2000 40000", "40010 40200", "400000 4400000"])
def test_noise_that_may_go_unnoticed_does_no_harm(lab, part):
    trial = obedient(lab)
    sonde = trial.count("-F", "tick", "--follow")
    for seed in range(3):
        for line in "work 20000", f"scribble {part} {seed}", "work 20000", "threads 3", "vfork 3":
            trial.ask(line)
    assert sonde.interrupt(None).status == ("is damaged" in sonde.stderr), sonde
    trial.conclude()
