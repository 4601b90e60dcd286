"""Our own GEMMs, each without one of its waits. The host device is as late as the rules allow, so each must fail."""

import re

import pytest

from pipeline.compiler.sources import source_files
from pipeline.resources import KERNELS

GEMMS = KERNELS / "gemm"
WAIT = re.compile(r"[\w.()]*(?:template )?\bwait(?:_until_\w+|_for_wgmmas)?(?:<[^>]+>)?\([^()]*\)(?=;)")


def hopper(m, n, k, *more, **params):
    params = {"swap": False, "schedule": "persistent", "tile_m": 64, "tile_n": 64, "stages": 2} | params
    sizes = (f"problem.m={m}", f"problem.n={n}", f"problem.k={k}")
    return ("kernel=gemm_hopper", *sizes, *more, *(f"kernel.params.{name}={value}" for name, value in params.items()))


CASES = {
    "multistage": ("kernel=gemm_multistage", "problem.m=64", "problem.n=64", "problem.k=512", "kernel.params.stages=3"),
    "one consumer": hopper(128, 192, 256, "tensors.C.dtype=f32", tile_k=64, tile_n=96),
    "many tiles": hopper(256, 384, 256, "tensors.C.dtype=f32", tile_k=64, tile_m=128, tile_n=128, cluster_m=2),
    "parked": hopper(600, 512, 128, "tensors=e4m3", tile_m=128, tile_n=128),
    "staggered": hopper(128, 128, 256, tile_k=64, tile_m=128, tile_n=128),
    "long turns": hopper(256, 512, 768, "problem.activation=silu", tile_k=64, tile_m=128, tile_n=128, stages=4),
    "beta": hopper(64, 64, 256, "problem.beta=1", tile_k=64),
    "fp8": hopper(64, 64, 512, "tensors=e4m3"),
}

# Each file's waits in order: the case that needs it, or why none does.
WAITS = {
    "tiled/mainloop.cuh": [
        "multistage",
        "multistage",
        None,  # only zeros are still in flight, to stages that nothing reads
        "multistage",
    ],
    "hopper/ring.cuh": ["one consumer", "one consumer", "many tiles"],
    "hopper/loads.cuh": ["many tiles"],
    "hopper/mma.cuh": [
        *("many tiles", "one consumer", "many tiles", "one consumer"),
        *["long turns"] * 3,
        "staggered",
        None,  # it only keeps the turn from passing before the last step has begun
        "staggered",
        *["fp8"] * 3,
    ],
    "hopper/epilogue.cuh": [
        None,  # a GPU keeps a block's shared memory until its stores have read it
        "parked",
        "many tiles",
    ],
    "hopper/staged_c.cuh": ["beta"],
}
MUTANTS = [(file, at, case) for file, cases in WAITS.items() for at, case in enumerate(cases) if case]


def test_every_wait_in_the_kernels_is_listed():
    counts = {str(path.relative_to(GEMMS)): len(WAIT.findall(path.read_text())) for path in GEMMS.rglob("*.cu*")}
    assert {file: count for file, count in counts.items() if count} == {file: len(each) for file, each in WAITS.items()}


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_with_all_its_waits_passes(host, run_on, case):
    outcome = run_on(host, *CASES[case], "timing=none")
    assert outcome.status == "passed", outcome.message


@pytest.mark.parametrize(("file", "at", "case"), MUTANTS)
def test_a_kernel_without_one_wait_fails(host, run_on, file, at, case):
    def without_the_wait(build):
        files = dict(source_files(build))
        if text := files.get(GEMMS / file):
            wait = list(WAIT.finditer(text))[at]
            files[GEMMS / file] = text[: wait.start()] + text[wait.end() :]
        return files

    outcome = run_on(host, *CASES[case], "timing=none", sources=without_the_wait)
    assert outcome.status in ("incorrect", "runtime_error"), outcome.message
