"""Races, stray accesses and unwritten memory. Each kernel's verdict is model-labelled, by its name."""

import re
from pathlib import Path

import pytest

KERNELS = Path(__file__).with_name("sanitizer")
FINDINGS = {
    "race": "a race on byte",
    "stray": "an illegal memory access",
    "unwritten": "depends on memory that was never written",
}


def kernels(*verdicts):
    """Each with the lines that its message must name."""
    for source in sorted(KERNELS.glob("*.cu")):
        text = source.read_text()
        for found in re.finditer(rf"^KERNEL\([^\n]*?\b((?:{'|'.join(verdicts)})_\w+)\) {{\n.*?^}}", text, re.M | re.S):
            first = text.count("\n", 0, found.start()) + 1
            lines = [first + at for at, line in enumerate(found[0].splitlines()) if line.endswith("// !")]
            yield pytest.param(source.name, found[1], lines, id=found[1])


@pytest.fixture
def run(run_on, device):
    def run_one(source, entry, *words):
        if source in ("copies.cu", "launches.cu") and not device.facts.has_tma:
            pytest.skip("needs compute capability 9.0")
        named = f"kernel.source={KERNELS / source}", f"kernel.entry={entry}"
        cooperative = f"kernel.cooperative={source == 'libraries.cu'}"
        return run_on(device, *named, cooperative, "timing=none", *words, file=KERNELS / "copy.yaml")

    return run_one


def names_lines(text, source, lines):
    return lines and all(re.search(rf"\b{source}:{line}\b", text) for line in lines)


@pytest.mark.parametrize(("source", "entry", "lines"), list(kernels("right")))
def test_a_right_kernel_is_followed_to_its_end_and_passes(run, source, entry, lines):
    outcome = run(source, entry)
    assert (outcome.status, outcome.message, outcome.warnings, outcome.metrics.get("sanitized")) == (
        "passed",
        "",
        [],
        1,
    )


@pytest.mark.parametrize(("source", "entry", "lines"), list(kernels(*FINDINGS)))
def test_a_fault_is_incorrect_and_its_lines_are_named(run, source, entry, lines):
    outcome = run(source, entry)
    assert outcome.status == "incorrect", outcome.message
    assert FINDINGS[entry.partition("_")[0]] in outcome.message
    assert names_lines(outcome.message, source, lines), outcome.message


@pytest.mark.parametrize(("source", "entry", "lines"), list(kernels("warned")))
def test_what_works_only_on_todays_hardware_gets_a_warning_that_strict_makes_a_failure(run, source, entry, lines):
    outcome = run(source, entry)
    assert (outcome.status, [warning[:5] for warning in outcome.warnings]) == ("passed", ["race:"])
    assert names_lines(outcome.warnings[0], source, lines), outcome.warnings
    assert run(source, entry, "verify.strict=true").status == "incorrect"
