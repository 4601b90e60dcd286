"""Loads, atomics, and instructions between the lanes of a warp."""

import numpy as np

from .operands import below, bits_of, choose, column
from .probe import expand, forms, on_registers, vector

_COUNT = 1024


def loads():
    """Each thread reads its own 16 bytes."""
    memory = np.stack([column("b64", at, _COUNT) for at in range(2)], axis=1).reshape(_COUNT // 128, -1)
    place = "mad.lo.u32 t, tid, 16, smem;"
    unused = {"a": column("b64", 0, _COUNT)}
    for kind in expand("{u,s,b}{8,16,32}"):
        for register in ("b16", "b32", "b64")[bits_of(kind) // 32 :]:
            code = f"{place} ld.shared.{kind} d, [t+4];"
            yield on_registers(f"ld.shared.{kind} to {register}", code, unused, {"d": register}, shared=memory)
        code = f"{place} st.shared.{kind} [t+4], a;"
        yield on_registers(f"st.shared.{kind} from b64", code, unused, {}, shared=memory, shows_shared=True)
    for form in expand("{v2,v4}.{s8,u16,s16,b32}"):
        count = int(form[1])
        outputs = {f"d{i}": "b32" for i in range(count)}
        code = f"{place} ld.shared.{form} {vector('d', count)}, [t];"
        yield on_registers(f"ld.shared.{form}", code, unused, outputs, shared=memory)


def atomics():
    """Each thread has its own place, so the order of threads is no matter."""
    for form in [
        *expand("{and,or,xor,exch,cas}.{b32,b64}"),
        *expand("add.{u32,s32,u64,f32,f64}"),
        *expand("{min,max}.{u32,s32,u64,s64}"),
        *expand("add.noftz.{f16,f16x2,bf16,bf16x2}"),
        *("inc.u32", "dec.u32", "cas.b16"),
    ]:
        for opcode in ("atom", "red")[: 1 if form.startswith(("exch", "cas")) else 2]:
            for space in (".global", ".shared", ""):
                yield _atomic(f"{opcode}{space}.{form}")
    for pattern in (
        "add.{v2,v4}.f32",
        "{add,min,max}.noftz.{v2,v4,v8}.{f16,bf16}",
        "{add,min,max}.noftz.{v2,v4}.{f16x2,bf16x2}",
    ):
        yield from map(_atomic, expand("{atom,red}.global." + pattern))
    for form in ("exch.b128 d, [at], b", "cas.b128 d, [at], b, c"):
        code = f"""
            .reg .b128 b, c, d; mov.b128 b, {{b0, b1}}; mov.b128 c, {{b1, a0}}; mad.wide.u32 at, id, 16, out;
            add.u64 at, at, {16 * _COUNT}; st.global.v2.b64 [at], {{a0, b1}}; atom.global.{form};
            mov.b128 {{d0, d1}}, d;
        """
        inputs = {name: column("b64", at, _COUNT) for at, name in enumerate(("a0", "b0", "b1"))}
        results = np.zeros(32 * _COUNT, np.uint8)
        yield on_registers(f"atom.global.{form}", code, inputs, {"d0": "b64", "d1": "b64"}, results=results)


def _atomic(opcode):
    *_, width, kind = opcode.split(".")
    count = int(width[1]) if width[0] == "v" else 1
    size = count * bits_of(kind) // 8
    inputs = {f"{name}{i}": np.roll(column(kind, at, _COUNT), i) for at, name in enumerate("abc") for i in range(count)}
    b, c, d = (vector(name, count) if count > 1 else f"{name}0" for name in "bcd")
    outputs = {f"{name}{i}": kind for name in ("ad" if opcode.startswith("atom") else "a") for i in range(count)}
    results = np.zeros(3 * size * _COUNT, np.uint8)
    if ".shared" in opcode:
        space, place = ".shared", f"mad.lo.u32 t, tid, {size}, smem; cvt.u64.u32 at, t;"
    else:
        space, place = ".global", f"mad.wide.u32 at, id, {size}, out; add.u64 at, at, {2 * size * _COUNT};"
    listed = f"[at], {b}" if opcode.startswith("red") else f"{d}, [at], {b}" + (f", {c}" if ".cas" in opcode else "")
    places = [(f"{space}.b{bits_of(kind)}", f"[at+{i * size // count}]", f"a{i}") for i in range(count)]
    code = place + "".join(f"st{form} {address}, {register};" for form, address, register in places)
    code += f"{opcode} {listed};" + "".join(f"ld{form} {register}, {address};" for form, address, register in places)
    shared = np.zeros((_COUNT // 128, 128 * size), np.uint8) if space == ".shared" else None
    return on_registers(opcode, code, inputs, outputs, results=results, shared=shared)


def warp():
    def per_warp(seed, values):
        return np.repeat(choose(seed, _COUNT // 32, values), 32).astype(np.uint32)

    # Each lane names its own side of a split of the warp.
    split = per_warp("split", [0xFFFFFFFF, 0xFFFFFFFF, 0xFFFF, 0x55555555, 0x80000001, 0x0FF00F3C])
    masks = np.where(split >> np.arange(_COUNT, dtype=np.uint32) % 32 & 1, split, ~split)
    few = (below("few", _COUNT, 5) * per_warp("alike", [0, 1])).astype(np.uint32)
    lanes = below("lane", _COUNT, 64).astype(np.uint32)
    limits = per_warp("width", [0, 0, 16, 24, 28, 31]) << 8 | per_warp("clamp", [0, 31, 31, 13])

    def on_warps(pattern, result, *kinds, operands):
        return forms(pattern, result, *kinds, operands=operands, count=_COUNT)

    yield from on_warps("shfl.sync.{up,down,bfly,idx}.b32", -1, -1, lanes, limits, operands="{d,d|p}, a, b, c, -1")
    yield from on_warps(
        "vote.sync.{all.pred,any.pred,uni.pred,ballot.b32}", -1, few > 1, masks, operands="d, {a,!a}, b"
    )
    for kind, values in (("b32", few), ("b64", few.astype(np.uint64) << 31)):
        yield from on_warps(f"match.any.sync.{kind}", "b32", values, masks, operands="d, a, b")
        yield from on_warps(f"match.all.sync.{kind}", "b32", values, masks, operands="{d,d|p}, a, b")
    for pattern in ("{add,min,max}.{u32,s32}", "{and,or,xor}.b32"):
        yield from on_warps("redux.sync." + pattern, -1, -1, masks, operands="d, a, b")
    yield from on_warps("elect.sync", "b32", masks, operands="d|p, a")
    for form in ("popc.u32", "and.pred", "or.pred"):
        votes = below("vote", _COUNT, 200) < np.repeat([0, 1, 100, 200], _COUNT // 4)
        yield from on_warps(f"bar.red.{form}", -1, votes, operands="d, 1, {a,!a}")
    for name in ("laneid", *expand("lanemask_{eq,le,lt,ge,gt}")):
        yield on_registers(f"mov.u32 %{name}", f"mov.u32 d, %%{name};", {"a": few}, {"d": "u32"})
