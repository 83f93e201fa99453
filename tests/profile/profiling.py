"""What the tests of sonde profile share."""

import json

import pytest

both_samplers = pytest.mark.parametrize("sampler", ["perf", "ptrace"])


class Report:
    """The JSON report, with each stack as ";outer;inner;"."""

    def __init__(self, data):
        self.data = data
        self.stacks = [(f";{';'.join(stack['frames'])};", stack["samples"]) for stack in data["stacks"]]
        assert sum(samples for _, samples in self.stacks) == data["samples"]

    def __repr__(self):
        heaviest = sorted(self.stacks, key=lambda stack: -stack[1])[:12]
        return "\n".join(f"{samples} {frames[:200]}...{frames[-200:]}" for frames, samples in heaviest)

    def share(self, *parts):
        """Of the samples whose stacks hold each of `parts`."""
        matching = [samples for frames, samples in self.stacks if all(f";{part};" in frames for part in parts)]
        return sum(matching) / self.data["samples"]


def attach(lab, target, sampler, *flags):
    return lab.attach("profile", target.pid, "--sampler", sampler, "-f", 999, "--format", "json", *flags)


def profile(lab, target, sampler, work, *flags):
    """Profiles a running burner.c while it does one line of work."""
    sonde = attach(lab, target, sampler, *flags)
    assert target.ask(work) == "done"
    return Report(sonde.interrupt().json())


def launch(lab, sampler, *command, status=0, flags=()):
    arguments = ["profile", "--sampler", sampler, "-f", 999, "-o", "report.json", *flags, "--", *command]
    lab.sonde(*arguments, status=status)
    return Report(json.loads((lab.folder / "report.json").read_text()))
