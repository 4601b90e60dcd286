"""What the host does where a GPU's answer is a matter of luck: work is as late as can be, and misuse is named."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.device.protocol import TensorMapSpec
from pipeline.errors import DeviceError, InvalidProblem, NotSupported

from .probe import Family, Probe

OLD, NEW, POISON = 1, 2, 0xFFFFFFFF
MAP = TensorMapSpec(0, "u32", (4, 4), (16,), (4, 1), 0, 0)
BULK_LOAD = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [out+16], 16, [bar];"
BOX_LOAD = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [map, {0, 1}], [bar];"
EXPECT = "mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;"
WAIT = "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [bar], 0; @!p bra AGAIN;}"
COPY = "cp.async.cg.shared.global [smem], [out+16], 16; cp.async.commit_group;"
STORE = "cp.async.bulk.global.shared::cta.bulk_group [out+16], [smem], 16; cp.async.bulk.commit_group;"
SHOW_SHARED, SHOW_GLOBAL = "ld.shared.u32 t, [smem];", "ld.volatile.global.u32 t, [out+16];"
WGMMA = """
    .reg .b32 d<4>; .reg .b64 both; shr.u32 t, smem, 4; cvt.u64.u32 both, t; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {d0, d1, d2, d3}, both, both, 0; wgmma.commit_group.sync.aligned;
"""


@pytest.fixture
def seen(host, tmp_path):
    """The register t after the code. Shared memory starts as OLD, and global memory as NEW."""

    def run(code, threads=1, tensor_map=MAP):
        results, shared = np.full(16, NEW, np.uint32), np.full((1, 256), OLD, np.uint32)
        probe = Probe("", code + "st.global.u32 [out], t;", np.zeros(4), results, 1, threads, shared)
        return Family([probe], host, tmp_path).run(replace(probe, tensor_map=tensor_map)).view(np.uint32)[0]

    return run


@pytest.mark.parametrize(
    ("code", "value"),
    [
        (COPY + SHOW_SHARED, POISON),
        (COPY + "cp.async.wait_group 1;" + SHOW_SHARED, POISON),
        (COPY + "cp.async.wait_group 0;" + SHOW_SHARED, NEW),
        (COPY.replace("cp.async.commit_group;", "") + "cp.async.wait_group 0;" + SHOW_SHARED, POISON),
        (COPY + "st.global.u32 [out+16], 7; cp.async.wait_all;" + SHOW_SHARED, 7),
        (COPY + "cp.async.mbarrier.arrive.noinc.shared.b64 [bar];" + WAIT + SHOW_SHARED, NEW),
        *((EXPECT + load + SHOW_SHARED, POISON) for load in (BULK_LOAD, BOX_LOAD)),
        *((EXPECT + load + WAIT + SHOW_SHARED, NEW) for load in (BULK_LOAD, BOX_LOAD)),
        (STORE + "cp.async.bulk.wait_group.read 0;" + SHOW_GLOBAL, NEW),
        (STORE + "st.shared.u32 [smem], 7; cp.async.bulk.wait_group 0;" + SHOW_GLOBAL, 7),
        (
            STORE
            + "cp.async.bulk.wait_group.read 0; st.shared.u32 [smem], 7; cp.async.bulk.wait_group 0;"
            + SHOW_GLOBAL,
            OLD,
        ),
    ],
)
def test_a_copy_reads_and_writes_only_when_it_is_waited_for(seen, code, value):
    assert seen(code) == value


def test_the_sums_of_a_wgmma_are_nan_until_it_is_waited_for_even_in_a_copy(seen):
    assert np.isnan(seen(WGMMA + "wgmma.wait_group.sync.aligned 1; mov.b32 t, d0;", 128).view(np.float32))
    assert seen(WGMMA + "mov.b32 t, d0; wgmma.wait_group.sync.aligned 0;", 128) == 8  # each word has one byte of 1


@pytest.mark.parametrize(
    ("code", "threads", "message"),
    [
        (WGMMA, 64, "all 128 threads of a warpgroup"),
        (WGMMA.replace("both, t;", "both, t; add.u64 both, both, 4096;"), 128, "past the 2048 bytes"),
        (
            f"setp.lt.u32 q, tid, 96; @!q exit; {WGMMA} wgmma.wait_group.sync.aligned 0;",
            128,
            "deadlock.*rest of the warpgroup",
        ),
        (EXPECT.replace("16", "32") + BOX_LOAD + WAIT, 1, "deadlock.*lacks 0 of 1 arrivals and 16 bytes"),
        (BOX_LOAD.replace("map", "out"), 1, "there is no tensor map"),
        (BOX_LOAD.replace("2d", "1d").replace("0, 1", "0"), 1, "its map is tiled, with 2 axes"),
        (BOX_LOAD.replace("0, 1", "1, 1"), 1, "element 1 of the fastest axis"),
        ("mov.u32 t, 24;" + BULK_LOAD.replace(" 16,", " t,"), 1, "must be a multiple of 16"),
        ("mov.u32 t, 24; cp.async.cg.shared.global [smem], [out], 16, t;", 1, "reads 24 bytes for a copy of 16"),
        (COPY.replace("+16", "+8"), 1, "misaligned"),
    ],
)
def test_misuse_is_a_fault_that_names_its_cause_and_line(seen, code, threads, message):
    with pytest.raises(DeviceError, match=message) as fault:
        seen(code, threads)
    assert "family.cu:" in str(fault.value)


def test_an_interleaved_tensor_map_is_not_supported_by_name(seen):
    with pytest.raises(NotSupported, match=r"tensormap\.replace\.tile\.interleave_layout"):
        seen("tensormap.replace.tile.interleave_layout.shared::cta.b1024.b32 [smem], 1;")


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"pointer": 8}, "multiples of 16 bytes"),
        ({"extent": (4, 0)}, "from 1 to 2"),
        ({"box": (4, 257)}, "from 1 to 256"),
        ({"box": (16, 1), "swizzle": 32}, "within the swizzle"),
        ({"steps": (1, 9)}, "from 1 to 8"),
        ({"nan_fill": True}, "no NaN"),
        ({"corners": ((), ())}, "im2col takes 3 to 5 axes"),
        ({"extent": (4, 4, 4), "stride_bytes": (16, 64), "corners": ((2,), (-2,))}, "leave no pixel"),
    ],
)
def test_a_tensor_map_that_the_driver_would_refuse_is_refused_with_its_rule(device, changes, rule):
    if not device.facts.has_tma:
        pytest.skip("needs TMA")
    with pytest.raises(InvalidProblem, match=rule):
        device.tensor_map(replace(MAP, **changes))
