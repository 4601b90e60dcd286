"""Asynchronous copies. Global memory is the probe's results, and both it and shared memory are shown."""

from dataclasses import replace
from itertools import product

import numpy as np

from pipeline.device.protocol import TensorMapSpec

from .operands import below, bits_of, column, noise
from .probe import Probe, as_bytes, expand, on_registers, vector

_SHARED_BYTES = 16384
_TO_BARRIER = "mbarrier::complete_tx::bytes"
_FIRST = "setp.eq.u32 q, tid, 0;"
# It gives up in the end, so that a wrong count of bytes cannot hang a GPU.
_WAIT = """
    {.reg .pred done; mov.u32 t, 0; AGAIN: mbarrier.test_wait.parity.shared.b64 done, [bar], 0; add.u32 t, t, 1;
     setp.eq.u32 q, t, 1000000; @q trap; @!done bra AGAIN;}
"""
_FINISH = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
_REDUCTIONS = [
    *expand("add.{u32,s32,u64,f32,f64,f16,bf16}"),
    *expand("{min,max}.{u32,s32,u64,s64,f16,bf16}"),
    *expand("{and,or,xor}.{b32,b64}"),
    *("inc.u32", "dec.u32"),
]
_CLUSTER_REDUCTIONS = ["add.u64", *expand("{add,min,max}.{u32,s32}"), *expand("{and,or,xor}.b32"), "inc.u32", "dec.u32"]


def _memory(kind, position, nbytes):
    return column(kind, position, nbytes * 8 // bits_of(kind)).view(np.uint8) if kind else noise(str(position), nbytes)


def _probe(name, code, kind="", blocks=1, operands=(0,), global_bytes=_SHARED_BYTES, **options):
    shared = np.stack([_memory(kind, 1 - block % 2, _SHARED_BYTES) for block in range(blocks)])
    shared = shared if kind else noise("shared", shared.size).reshape(shared.shape)
    options |= {"shared": shared, "shows_shared": True, "is_cluster": blocks > 1, "kind": kind}
    return Probe(name, code, as_bytes(operands, "u32"), _memory(kind, 0, global_bytes), blocks, **options)


def _expect(nbytes):
    return f"{_FIRST} @q mbarrier.arrive.expect_tx.shared.b64 _, [bar], {nbytes};"


def small_copies():
    results, shared = noise("global", 512), noise("shared", 512).reshape(1, -1)
    place = "mad.lo.u32 t, tid, 16, smem; mad.wide.u32 at, tid, 16, out;"
    endings = {
        "wait_all": "cp.async.wait_all;",
        "wait_group": "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;",
        "arrive": f"cp.async.mbarrier.arrive.shared.b64 [bar]; bar.warp.sync -1; {_expect(0)} {_WAIT}",
    }
    for (cache, size), more in product((("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)), ("", ", n", ", p", ", 3")):
        inputs = {"n": below("size", 32, size + 1).astype(np.uint32), "p": below("ignore", 32, 2) == 0}
        for ending, wait in endings.items():
            hinted = ending == "wait_group"
            opcode = f"cp.async.{cache}.shared.global{'.L2::cache_hint.L2::128B' * hinted}"
            policy = ".reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
            code = f"{policy} {place} {opcode} [t], [at], {size}{more}{', policy' * hinted}; {wait}"
            name = f"{opcode} {size}{more}; {ending}"
            yield on_registers(name, code, inputs, {}, 32, results=results, shared=shared, shows_shared=True)


def bulk_copies():
    peer = ".reg .b32 to, signal; xor.b32 t, block, 1; mapa.shared::cluster.u32 to, smem, t;"
    peer += "mapa.shared::cluster.u32 signal, bar, t;"
    for space in ("cluster", "cta"):
        opcode = f"cp.async.bulk.shared::{space}.global.{_TO_BARRIER}"
        yield _probe(opcode, f"{_expect(1040)} @q {opcode} [smem+48], [out+16], 1040, [bar]; {_WAIT}")
    opcode = f"cp.async.bulk.shared::cluster.global.{_TO_BARRIER}.multicast::cluster"
    code = f"{_expect(512)} setp.eq.u32 q, id, 32; @q {opcode} [smem+32], [out], 512, [bar], 15; {_WAIT}"
    yield _probe(opcode, code, blocks=4)
    opcode = "cp.async.bulk.global.shared::cta.bulk_group"
    yield _probe(opcode, f"{_FIRST} @q {opcode} [out+32], [smem+16], 2064; {_FINISH}")
    yield _probe("cp.async.bulk.prefetch.L2.global", "cp.async.bulk.prefetch.L2.global [out], 256;")
    for reduction in _REDUCTIONS:
        opcode = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{reduction}"
        opcode = opcode.replace("add.", "add.noftz.") if reduction.endswith("f16") else opcode
        yield _probe(opcode, f"{_FIRST} @q {opcode} [out], [smem], 8192; {_FINISH}", reduction.split(".")[1])
    for reduction in ("", *_CLUSTER_REDUCTIONS):
        opcode = f"cp{'.reduce' * bool(reduction)}.async.bulk.shared::cluster.shared::cta.{_TO_BARRIER}.{reduction}"
        opcode, kind = opcode.rstrip("."), reduction.partition(".")[2]
        code = f"{peer} {_expect(4096)} @q {opcode} [to], [smem+8192], 4096, [signal]; {_WAIT}"
        yield _probe(opcode, code, kind, blocks=2)
    stores = [
        f"st.async.weak.shared::cluster.{_TO_BARRIER}.{form}" for form in expand("{b32,b64,v2.f32,v2.b64,v4.u32}")
    ]
    for opcode in (
        *stores,
        *(f"red.async.relaxed.cluster.shared::cluster.{_TO_BARRIER}.{r}" for r in _CLUSTER_REDUCTIONS),
    ):
        *_, width, kind = opcode.split(".")
        count, bits = int(width[1]) if width[0] == "v" else 1, bits_of(kind)
        loads = "".join(f"ld.global.b{bits} b{i}, [at+{8 * i}];" for i in range(count))
        code = f"""
            {peer} .reg .b{bits} b<4>; mad.wide.u32 at, id, 40, out; {loads} mad.lo.u32 to, tid, 16, to;
            {_expect(4 * count * bits)} {opcode} [to], {vector("b", count) if count > 1 else "b0"}, [signal]; {_WAIT}
        """
        yield _probe(opcode, code, kind, blocks=2)


def _map(dtype, extent, box, swizzle=0, **options):
    """Each stride leaves a gap."""
    strides = [-(-extent[0] * bits_of(dtype) // 128) * 16 + 16]
    for size in extent[1:-1]:
        strides.append(strides[-1] * size + 32)
    return TensorMapSpec(256, dtype, extent, tuple(strides[: len(extent) - 1]), box, swizzle, 0, **options)


def _tensor_copy(action, spec, corner, offsets=(), start=0, kind="", blocks=1, before=""):
    """`action` is "load", "store" or a reduction. The operands are the box's bytes, its start, and its coordinates."""
    rank = len(spec.extent)
    sizes = spec.box if spec.corners else -(-np.array(spec.box) // (spec.steps or 1))
    nbytes = int(np.prod(sizes)) * bits_of(spec.dtype) // 8
    code = ".reg .b32 bytes, start, c<5>; .reg .b16 o<3>; ld.global.v2.u32 {bytes, start}, [in];"
    code += "add.u32 start, start, smem;"
    code += "".join(f"ld.global.u32 c{i}, [in+{8 + 4 * i}];" for i in range(rank))
    code += "".join(f"ld.global.u16 o{i}, [in+{8 + 4 * (rank + i)}];" for i in range(len(offsets)))
    box = f"[map, {vector('c', rank)}]"
    if action == "load":
        mode, listed = (".im2col", f", {vector('o', rank - 2)}") if spec.corners else (".tile", "")
        opcode = f"cp.async.bulk.tensor.{rank}d.shared::cluster.global{mode}.{_TO_BARRIER}"
        opcode, mask = (f"{opcode}.multicast::cluster", f", {2**blocks - 1}") if blocks > 1 else (opcode, "")
        code += f"""
            {before} {_expect("bytes")} setp.eq.u32 q, id, 0; @q prefetch.tensormap [map];
            @q cp.async.bulk.prefetch.tensor.{rank}d.L2.global{mode} {box}{listed};
            @q {opcode} [start], {box}, [bar]{listed}{mask}; {_WAIT}
        """
    else:
        mode = ".im2col_no_offs" if spec.corners else ".tile"
        family, reduction = ("cp", "") if action == "store" else ("cp.reduce", f".{action}")
        opcode = f"{family}.async.bulk.tensor.{rank}d.global.shared::cta{reduction}{mode}.bulk_group"
        code += f"{_FIRST} @q {opcode} {box}, [start]; {_FINISH}"
    facts = {"swizzle": spec.swizzle, "steps": spec.steps, "nan": spec.nan_fill, "corners": spec.corners}
    facts |= {"offsets": offsets, "start": start, "blocks": blocks - 1 and blocks}
    name = f"{action} {spec.dtype} box {spec.box} of {spec.extent} at {corner}"
    name += "".join(f" {key}={value}" for key, value in facts.items() if value)
    return _probe(name, code, kind, blocks, (nbytes, start, *corner, *offsets), 65536, tensor_map=spec)


def tensor_copies():
    extents = ((150,), (75, 21), (75, 9, 5), (75, 5, 4, 3), (75, 4, 3, 3, 2))
    boxes = ((), (11,), (4, 3), (3, 2, 2), (3, 2, 2, 2))
    for (extent, outer), swizzle, action in product(
        zip(extents, boxes, strict=True), (0, 32, 64, 128), ("load", "store")
    ):
        spec = _map("f16", extent, ((swizzle or 48) // 2, *outer), swizzle)
        last = (extent[0] // 8 * 8 - 8, *(size - 1 for size in extent[1:]))
        for corner in ((8, *[0] * len(outer)), last, *([(-8, *[-1] * len(outer))] if action == "load" else [])):
            yield _tensor_copy(action, spec, corner)
    for action in ("load", "store"):
        for dtype in ("u8", "bf16", "s32", "f32", "tf32", "f64"):
            yield _tensor_copy(action, _map(dtype, (37, 9), (512 // bits_of(dtype), 8), 64), (32, 3))
        for swizzle, row_bytes, start in ((128, 64, 0), (128, 16, 0), (128, 48, 0), (64, 32, 0), (32, 16, 0)):
            yield _tensor_copy(action, _map("u8", (200, 30), (row_bytes, 19), swizzle), (16, 2), start=start)
        for swizzle in (32, 64, 128):
            yield _tensor_copy(action, _map("u8", (200, 30), (swizzle, 19), swizzle), (16, 2), start=384)
        yield _tensor_copy(action, _map("f32", (20, 30, 7), (8, 11, 4), steps=(1, 3, 2)), (4, 22, 1))
        yield _tensor_copy(action, _map("f32", (20, 30), (8, 4)), (400, 400))
        # These break a rule.
        yield _tensor_copy(action, _map("f32", (20, 30), (8, 4)), (1, 0))
        yield _tensor_copy(action, _map("f32", (20, 30), (8, 4)), (0, 0), start=64)
    yield _tensor_copy("store", _map("f32", (20, 30), (8, 4)), (0, -1))
    for dtype in ("f16", "bf16", "f32", "f64"):
        yield _tensor_copy("load", _map(dtype, (13, 9), (16, 8), nan_fill=True), (8, 3))
    yield _tensor_copy("load", _map("bf16", (100, 30), (64, 16), 128), (8, 20), blocks=4)
    for reduction in _REDUCTIONS:
        action, kind = reduction.split(".")
        dtype = kind.replace("b32", "u32").replace("b64", "u64")
        yield _tensor_copy(action, _map(dtype, (61, 40), (64, 24)), (0, 0), kind=kind)


def image_copies():
    """im2col: a box is a run of pixels, which goes on through the ends of rows and of images."""
    for extent, lower, upper, steps, corner, offsets in (
        ((24, 19, 3), (-1,), (-1,), (), (0, -1, 0), (2,)),
        ((24, 19, 3), (0,), (-2,), (1, 2, 1), (8, 4, 1), (1,)),
        ((24, 7, 5, 3), (0, 0), (0, 0), (), (0, 0, 0, 0), (0, 0)),
        ((24, 7, 5, 3), (-1, -1), (-1, -1), (), (0, -1, -1, 0), (0, 0)),
        ((24, 7, 5, 3), (-1, -1), (-1, -1), (), (16, 3, 2, 2), (2, 1)),
        ((24, 7, 5, 3), (-2, -1), (1, -2), (), (8, 5, 0, 1), (1, 3)),
        ((24, 8, 7, 3), (-1, -1), (-1, -1), (1, 2, 2, 1), (0, 3, 1, 0), (1, 1)),
        ((24, 8, 7, 3), (-3, 0), (-3, -2), (1, 3, 2, 1), (0, 1, 1, 0), (4, 2)),
        ((24, 4, 3, 3, 2), (-1, -1, -1), (-1, -1, -1), (), (0, 1, 0, -1, 0), (1, 2, 0)),
        ((24, 5, 4, 4, 2), (0, -1, 1), (-1, 0, -1), (1, 2, 1, 2, 1), (8, 2, 1, 1, 0), (0, 1, 1)),
    ):
        for swizzle in (0, 32, 128):
            spec = _map("f16", extent, ((swizzle or 48) // 2, 50), swizzle, steps=steps, corners=(lower, upper))
            yield _tensor_copy("load", spec, corner, offsets)
    for lower, upper, corner in (((0, 0), (0, 0), (0, 3, 1, 0)), ((1, 0), (-1, -2), (16, 2, 1, 1))):
        spec = _map("f16", (24, 7, 5, 3), (16, 50), 32, corners=(lower, upper))
        yield from (_tensor_copy(action, spec, corner, kind="f16") for action in ("store", "add"))
    spec = _map("f16", (24, 7, 5, 3), (16, 50), 32, corners=((-1, -1), (-1, -1)))
    yield _tensor_copy("load", spec, (0, 0, 0, 0), (1, 1), blocks=2)
    yield _tensor_copy("load", spec, (0, 6, 0, 0), (0, 0))  # outside the corners


def edited_maps():
    """The map is edited in shared memory, and published in the operands."""
    spec = _map("f16", (75, 21), (32, 8), 64)
    for edits in (
        ["global_address.shared::cta.b1024.b64 [smem], out"],
        ["global_dim.shared::cta.b1024.b32 [smem], 0, 50", "global_dim.shared::cta.b1024.b32 [smem], 1, 18"],
        ["global_stride.shared::cta.b1024.b64 [smem], 0, 320"],
        [
            "box_dim.shared::cta.b1024.b32 [smem], 0, 16",
            "box_dim.shared::cta.b1024.b32 [smem], 1, 16",
            "swizzle_mode.shared::cta.b1024.b32 [smem], 1",
        ],
        ["element_stride.shared::cta.b1024.b32 [smem], 1, 2", "box_dim.shared::cta.b1024.b32 [smem], 1, 16"],
        ["elemtype.shared::cta.b1024.b32 [smem], 7", "box_dim.shared::cta.b1024.b32 [smem], 0, 16"],
        ["fill_mode.shared::cta.b1024.b32 [smem], 1"],
    ):
        before = f"""
            .reg .b32 word, mine; mad.wide.u32 at, tid, 4, map; ld.u32 word, [at]; mad.lo.u32 mine, tid, 4, smem;
            st.shared.u32 [mine], word; bar.warp.sync -1; {_FIRST}
            {"".join(f"@q tensormap.replace.tile.{edit};" for edit in edits)} bar.warp.sync -1; add.u64 map, in, 128;
            tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [map], [smem], 128;
            fence.proxy.tensormap::generic.acquire.gpu [map], 128; st.shared.u32 [mine], 0; bar.warp.sync -1;
        """
        probe = _tensor_copy("load", spec, (40, 15), start=1024, before=before)
        operands = np.concatenate([probe.operands, np.zeros(256 - probe.operands.size, np.uint8)])
        yield replace(probe, name="tensormap.replace " + "; ".join(edits), operands=operands)
