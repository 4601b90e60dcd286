"""Races, stray accesses and unwritten memory. Each kernel's verdict is model-labelled, by its name."""

import re
from pathlib import Path

import pytest

KERNELS = Path(__file__).with_name("sanitizer")
FINDINGS = {
    "race": "a race on",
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
        if entry == "race_neighbour_may_have_exited" and device.facts.is_gpu:
            pytest.skip("an H100 can fault on it, which would end this process's context")
        named = f"kernel.source={KERNELS / source}", f"kernel.entry={entry}"
        cooperative = f"kernel.cooperative={source == 'libraries.cu'}"
        if source == "last_word.cu":
            words += ("tensors.flags.dtype=u8", "tensors.flags.extent=[6]")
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


@pytest.mark.parametrize(
    ("first", "second", "overlap", "finding"),
    [
        ("stage", "collect", False, ""),
        ("stage", "wait_and_collect", True, ""),
        ("stage", "collect", True, "in an earlier launch"),
        ("stage_all_but_the_last", "collect_the_greater", False, "reads byte 2044 of w"),
    ],
)
def test_memory_is_followed_from_launch_to_launch(run, first, second, overlap, finding):
    shape = "grid: 4, block: 128, args: [x, y, w, flags]"
    launches = f"[{{entry: {first}, {shape}}}, {{entry: {second}, {shape}, overlap: {overlap}}}]"
    outcome = run("launches.cu", "null", "~kernel.grid", "~kernel.block", "~kernel.args", f"kernel.launches={launches}")
    assert outcome.status == ("incorrect" if finding else "passed"), outcome.message
    assert finding in outcome.message


@pytest.mark.parametrize(("block", "is_found"), [(0, True), (999, True), (1, True), (777, False)])
def test_a_budget_that_covers_few_blocks_takes_those_at_the_ends(run, block, is_found):
    words = "problem.blocks=1000", f"problem.chosen={block}"
    outcome = run("launches.cu", "copy_with_a_race_in_one_block", *words, "verify.sanitizer_budget=100000")
    assert (outcome.status == "incorrect") == is_found
    if not is_found:
        assert 0 < outcome.metrics["sanitized"] < 0.5
        assert run("launches.cu", "copy_with_a_race_in_one_block", *words).status == "incorrect"


def test_a_budget_that_covers_no_block_gives_a_share_of_zero(run):
    outcome = run("block.cu", "right_barrier", "verify.sanitizer_budget=1")
    assert (outcome.status, outcome.metrics["sanitized"]) == ("passed", 0)


@pytest.mark.parametrize(
    ("cleared", "is_ordered", "finding"), [(512, 1, ""), (512, 0, "a race on"), (511, 1, "reads byte 2044 of w")]
)
def test_a_launcher_is_followed_through_its_memsets_and_copies(run, cleared, is_ordered, finding):
    launcher = (
        "kernel.compiler=nvcc",
        "kernel.launcher=clear_and_add",
        f"kernel.args=[x, y, w, {cleared}, {is_ordered}]",
    )
    outcome = run("launcher.cu", "null", "~kernel.grid", "~kernel.block", *launcher)
    assert outcome.status == ("incorrect" if finding else "passed"), outcome.message
    assert finding in outcome.message if finding else outcome.metrics["sanitized"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "entry", "finding"),
    [
        ("block.cu", "right_barrier", ""),
        ("block.cu", "race_one_writer_after_many_readers", "racecheck"),
        ("memory.cu", "stray_read_that_changes_no_result", "memcheck"),
    ],
)
def test_compute_sanitizer_gives_the_verdict_when_it_is_chosen(run_on, gpu, source, entry, finding):
    words = f"kernel.source={KERNELS / source}", f"kernel.entry={entry}", "timing=none", "verify.sanitizer=nvidia"
    outcome = run_on(gpu, *words, file=KERNELS / "copy.yaml")
    assert outcome.status == ("incorrect" if finding else "passed"), outcome.message
    assert finding in outcome.message if finding else outcome.metrics["sanitized"] == 1
