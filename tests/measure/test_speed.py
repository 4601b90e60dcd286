import pytest

from pipeline.device.protocol import DeviceFacts
from pipeline.measure.peaks import Workload
from pipeline.measure.speed import throughput
from pipeline.tensor.dtypes import DTYPES

CUBE = Workload(flops=2 * 4096**3, bytes=3 * 2 * 4096**2, dtype=DTYPES["bf16"])


def card(name, capability, sm_count, clock_hz, bandwidth):
    return DeviceFacts("cuda", 0, name, "", capability, sm_count, 0, 0, 0, 0, clock_hz, bandwidth)


H100 = card("NVIDIA H100 80GB HBM3", (9, 0), 132, 1.83e9, 3.35e12)
H20 = card("NVIDIA H20", (9, 0), 78, 1.98e9, 4e12)
RTX_4090 = card("NVIDIA GeForce RTX 4090", (8, 9), 128, 2.52e9, 1.008e12)


@pytest.mark.parametrize(
    ("facts", "dtype", "datasheet_tflops"),
    [
        (H100, "bf16", 989.4),
        (card("NVIDIA H200", (9, 0), 132, 1.83e9, 4.8e12), "e4m3", 1979),
        (card("NVIDIA A100-SXM4-80GB", (8, 0), 108, 1.41e9, 2e12), "f16", 312),
        (RTX_4090, "f32", 82.6),
    ],
)
def test_the_peak_is_the_datasheets(facts, dtype, datasheet_tflops):
    metrics = throughput(Workload(flops=1, dtype=DTYPES[dtype]), facts, 1)
    assert metrics["peak_tflops"] == pytest.approx(datasheet_tflops, rel=0.002)


def test_a_share_names_the_limit_that_it_is_of():
    dense, stream = throughput(CUBE, H100, 200e-6), throughput(Workload(1e6, 3.35e9, DTYPES["bf16"]), H100, 2e-3)
    assert (dense["peak_limit"], dense["peak_share"]) == ("arithmetic", pytest.approx(687.2 / 989.4, rel=0.002))
    assert (stream["peak_limit"], stream["peak_share"]) == ("bandwidth", pytest.approx(0.5))


@pytest.mark.parametrize("facts", [H20, RTX_4090], ids=lambda facts: facts.name)
def test_a_card_whose_tensor_cores_are_unknown_has_no_share_of_peak(facts):
    metrics = throughput(CUBE, facts, 1e-3)
    assert not metrics.keys() & {"peak_share", "peak_tflops", "peak_limit"}
    assert metrics["bandwidth_share"] == pytest.approx(CUBE.bytes * 1e3 / facts.bandwidth)
