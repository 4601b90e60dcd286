"""Kernels written for speed, as their authors write them: on inline PTX, CuTe and cuda::pipeline."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def passes(device, run_on):
    if not device.facts.has_wgmma:
        pytest.skip("needs a Hopper GPU")

    def check(file, *overrides):
        outcome = run_on(device, "timing=none", *overrides, file=HERE / file)
        assert outcome.status == "passed", outcome.message

    return check


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "kernel.params.A_MN=1 kernel.params.B_MN=1 tensors.A.layout=column_major tensors.B.layout=row_major",
        "kernel.params.CLUSTER=1",
    ],
)
def test_a_persistent_gemm_on_tma_and_wgmma_passes(passes, write, overrides):
    names, operands = (",".join(form.format(i) for i in range(128)) for form in ("%{}", '"+f"(d[{}])'))
    header = write(f'#define WGMMA_REGS "{names}"\n#define WGMMA_OPERANDS {operands}\n', "operands.cuh")
    passes("hopper_bf16.yaml", f"kernel.force_include=['{header}']", *overrides.split())


@pytest.mark.parametrize(("entry", "threads"), [("block_pipeline", 96), ("thread_pipeline", 64), ("bulk_barrier", 64)])
def test_kernels_on_memcpy_async_pass(passes, entry, threads):
    passes("pipeline.yaml", f"kernel.entry={entry}", f"kernel.block={threads}")


def test_a_cute_gemm_on_mma_passes(passes):
    passes("cute.yaml")


def test_a_cute_gemm_on_tma_and_wgmma_passes(passes):
    maps = ",".join(f"{{tensor_map:{name},box:[64,64],swizzle:128}}" for name in "AB")
    passes("cute.yaml", "kernel.entry=on_wgmma", f"kernel.args=[{maps},D,n,k]")
