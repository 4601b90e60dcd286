"""Tensor-core instructions. Each of four blocks gets one of the four sets of `elements`."""

import re
from itertools import product

import numpy as np

from .operands import below, bits_of, choose, elements, noise
from .probe import expand, on_registers, registers, vector

_BYTES, _NIBBLES, _QUARTERS = "{s8,u8}.{s8,u8}", "{s4,u4}.{s4,u4}", "{e4m3,e5m2}.{e4m3,e5m2}"


def _shape(opcode):
    return map(int, re.search(r"m(\d+)n(\d+)k(\d+)", opcode).groups())


def _types(opcode):
    return re.findall(r"\.(b?f16|t?f32|f64|e\dm\d|[su]\d+|b1)\b", opcode)


def _word(kind):
    return "f64" if kind == "f64" else "b32"


def _count(kind, total, threads=32):
    return total * bits_of(kind) // bits_of(_word(kind)) // threads


def _fragment(name, kind, total, threads=32):
    return registers(name, elements(kind, name, total), _count(kind, total, threads))


def _metadata(kind, threads, is_ordered=True):
    pairs = [4, 14] if kind == "tf32" else [4, 8, 9, 12, 13, 14, *([] if is_ordered else [1, 2, 3, 6, 7, 11])]
    nibbles = choose("metadata", 4 * threads * 8, pairs).reshape(-1, 8)
    return (nibbles << 4 * np.arange(8)).sum(axis=1).astype(np.uint32)


def movement():
    memory = noise("lines", 4096).reshape(1, -1)
    lines = {"line": (np.argsort(below("line", 256, 1 << 60))[:32] * 16).astype(np.uint32)}
    for count, transpose, space in product((1, 2, 4), ("", ".trans"), (".shared", ".shared::cta", "")):
        form = f"sync.aligned.m8n8.x{count}{transpose}{space}.b16"
        place = "add.u32 t, smem, line; cvt.u64.u32 at, t;" + ("" if space else "cvta.shared.u64 at, at;")
        words = registers("d", noise("words", 128 * count), count)
        load, store = f"ldmatrix.{form} {vector('d', count)}, [at];", f"stmatrix.{form} [at], {vector('d', count)};"
        yield on_registers(f"ldmatrix.{form}", place + load, lines, dict.fromkeys(words, "b32"), 32, shared=memory)
        yield on_registers(f"stmatrix.{form}", place + store, lines | words, {}, 32, shared=memory, shows_shared=True)
    opcode = "movmatrix.sync.aligned.m8n8.trans.b16"
    yield on_registers(opcode, f"{opcode} d, a0;", registers("a", noise("words", 128), 1), {"d": "b32"}, 32)


def mma():
    for pattern in (
        "m8n8k4.{row,col}.{row,col}.{f16.f16.f16.f16,f32.f16.f16.f16,f32.f16.f16.f32}",
        "{m16n8k8,m16n8k16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
        "{m16n8k4,m16n8k8}.row.col.f32.tf32.tf32.f32",
        *(f"{{m16n8k16,m16n8k32}}.row.col.{sums}.{_QUARTERS}.{sums}" for sums in ("f16", "f32")),
        "{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.row.col{,.rz,.rm,.rp}.f64.f64.f64.f64",
        f"{{m8n8k16,m16n8k16,m16n8k32}}.row.col{{,.satfinite}}.s32.{_BYTES}.s32",
        f"{{m8n8k32,m16n8k32,m16n8k64}}.row.col{{,.satfinite}}.s32.{_NIBBLES}.s32",
        "{m8n8k128,m16n8k128,m16n8k256}.row.col.s32.b1.b1.s32.{xor,and}.popc",
    ):
        yield from map(_mma, expand("mma.sync.aligned." + pattern))


def sparse_mma():
    for pattern in (
        "{m16n8k16,m16n8k32}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
        "{m16n8k8,m16n8k16}.row.col.f32.tf32.tf32.f32",
        f"m16n8k64.row.col.f32.{_QUARTERS}.f32",
        f"{{m16n8k32,m16n8k64}}.row.col{{,.satfinite}}.s32.{_BYTES}.s32",
        f"{{m16n8k64,m16n8k128}}.row.col{{,.satfinite}}.s32.{_NIBBLES}.s32",
    ):
        for opcode in expand("mma.{sp,sp::ordered_metadata}.sync.aligned." + pattern):
            _, _, k = _shape(opcode)
            bits = bits_of(_types(opcode)[1])
            yield from (_mma(opcode, selector) for selector in range((1024 if bits > 8 else 512) // (k * bits)))


def _mma(opcode, selector=None):
    (m, n, k), (d, a, b, c) = _shape(opcode), _types(opcode)
    products = 4 if (m, a) == (8, "f16") else 1
    kept = k if selector is None else k // 2
    fragments = [_fragment(*each) for each in (("a", a, products * m * kept), ("b", b, products * n * k))]
    fragments.append(_fragment("c", c, products * m * n))
    outputs = {f"d{i}": _word(d) for i in range(_count(d, products * m * n))}
    listed = ", ".join(vector(name, len(each)) for name, each in zip("dabc", (outputs, *fragments), strict=True))
    inputs = {name: values for fragment in fragments for name, values in fragment.items()}
    if selector is None:
        return on_registers(opcode, f"{opcode} {listed};", inputs, outputs, 32)
    inputs["e"] = _metadata(a, 32, "ordered" in opcode)
    return on_registers(f"{opcode} {selector}", f"{opcode} {listed}, e, {selector};", inputs, outputs, 32)


def wmma():
    """Each loads its three matrices, shows their fragments, and stores the product."""
    shapes, layouts = "{m16n16k16,m8n32k16,m32n8k16}", "{row,col}.{row,col}"
    for pattern in (
        f".sync.aligned.{layouts}.{shapes}.{{f16.f16,f32.f32,f32.bf16.bf16.f32,s32.s8.s8.s32}}",
        f".sync.aligned.row.col.{shapes}.{{f32.f16,f16.f32,s32.u8.u8.s32,s32.s8.s8.s32.satfinite}}",
        f".sync.aligned.{layouts}.{{m16n16k8.f32.tf32.tf32.f32,m8n8k4.f64.f64.f64.f64}}",
        ".sync.aligned.row.col.m8n8k4.{rn,rz,rm,rp}.f64.f64.f64.f64",
        ".sync.aligned.row.col.m8n8k32.s32.{s4.s4,u4.u4}.s32{,.satfinite}",
        ".{xor,and}.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32",
    ):
        yield from (_wmma(opcode, at) for at, opcode in enumerate(expand("wmma.mma" + pattern)))


def _wmma(opcode, variation):
    (m, n, k), types = _shape(opcode), _types(opcode)
    d, a, b, c = types if len(types) == 4 else (types[0], "f16", "f16", types[1])
    first, second = re.findall(r"row|col", opcode)
    span = 8192  # bytes for each matrix
    code, outputs, vectors = ["cvt.u64.u32 at, smem;"], {}, {}
    space = ".shared" if variation % 2 else ""
    code.append("" if space else "cvta.shared.u64 at, at;")
    matrices = (("a", a, m * k, first), ("b", b, n * k, second), ("c", c, m * n, second), ("d", d, m * n, first))
    for at, (name, kind, total, layout) in enumerate(matrices):
        count = 8 if kind == "f16" and name in "ab" else _count(kind, total)
        vectors[name] = vector(name, count)
        outputs |= {f"{name}{i}": _word(kind) for i in range(count)}
        stride = f", {(160 if bits_of(kind) < 32 else 256) * 8 // bits_of(kind)}" if variation % 3 else ""
        form = f"{name}.sync.aligned.{layout}.m{m}n{n}k{k}{space}.{kind}"
        if name == "d":
            code.append(f"{opcode} {', '.join(vectors[each] for each in 'dabc')};")
            code.append(f"wmma.store.{form} [at+{at * span}], {vectors[name]}{stride};")
        else:
            code.append(f"wmma.load.{form} {vectors[name]}, [at+{at * span}]{stride};")
    memory = np.hstack([elements(kind, name, span * 8 // bits_of(kind)).view(np.uint8) for name, kind, *_ in matrices])
    inputs = {"unused": np.zeros(128, np.uint32)}
    return on_registers(opcode, "\n".join(code), inputs, outputs, 32, shared=memory, shows_shared=True)


_SWIZZLES = {0: 0, 128: 1, 64: 2, 32: 3}  # as a descriptor numbers them
_A_BYTES, _B_BYTES = 12 * 1024, 36 * 1024


def _descriptor(start, swizzle, is_transposed, base=0):
    leading, stride = (4096 + 1024, 1024) if is_transposed and swizzle else (256, 1024)
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base << 49 | _SWIZZLES[swizzle] << 62


def wgmma():
    yield from _wgmmas("")
    for n in range(8, 257, 8):
        yield _wgmma(f"wgmma.mma_async.sync.aligned.m64n{n}k16.f32.bf16.bf16", 128)
    opcode = "wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16"
    for swizzle, transposes, (start, base) in product(
        _SWIZZLES, ((0, 0), (1, 1)), ((16, 0), (96, 0), (384, 0), (384, 3))
    ):
        yield _wgmma(opcode, swizzle, transposes, start=start, base=base)
    for from_registers, signs in product((False, True), ((-1, 1), (1, -1), (-1, -1))):
        yield _wgmma(opcode, 64, from_registers=from_registers, signs=signs)
    yield _wgmma(opcode, 64, accumulates=False)
    yield _wgmma("wgmma.mma_async.sync.aligned.m64n24k32.s32.s8.s8", 64, accumulates=False)
    for swizzle, from_registers in product(_SWIZZLES, (False, True)):
        yield _wgmma("wgmma.mma_async.sync.aligned.m64n24k256.s32.b1.b1.and.popc", swizzle, (0, 0), from_registers)


def sparse_wgmma():
    yield from _wgmmas(".sp")


def _wgmmas(sparse):
    for types in (
        *expand("{f32.f16.f16,f16.f16.f16,f32.bf16.bf16,f32.tf32.tf32}"),
        *expand("{f32,f16}." + _QUARTERS),
        *expand("{s32,satfinite.s32}." + _BYTES),
    ):
        bits = bits_of(types.split(".")[-1])
        n, k = 80 if bits == 16 else 24, (512 if sparse else 256) // bits
        opcode = f"wgmma.mma_async{sparse}.sync.aligned.m64n{n}k{k}.{types}"
        selectors = range(2 if sparse and bits > 8 else 1)
        for from_registers, selector in product((False, True), selectors):
            for transposes in product((0, 1)[: 1 if from_registers else 2], (0, 1)) if bits == 16 else [(0, 0)]:
                if not (selector and any(transposes)):
                    for swizzle in _SWIZZLES:
                        yield _wgmma(opcode, swizzle, transposes, from_registers, selector)


def _wgmma(
    opcode,
    swizzle,
    transposes=(0, 0),
    from_registers=False,
    selector=0,
    signs=(1, 1),
    accumulates=True,
    start=0,
    base=0,
):
    (m, n, _), (d, a, b) = _shape(opcode), _types(opcode)
    sums = _fragment("d", d, m * n, 128)
    inputs = {
        "da": np.full(512, _descriptor(start, swizzle, transposes[0], base), np.uint64),
        "db": np.full(512, _descriptor(_A_BYTES + start, swizzle, transposes[1], base), np.uint64),
        **sums,
        **(_fragment("a", a, m * 256 // bits_of(a), 128) if from_registers else {}),
        "e": _metadata(a, 128),
        "p": np.full(512, accumulates),
    }
    listed = [vector("a", 4) if from_registers else "da", "db", *(["e", selector] if ".sp" in opcode else []), "p"]
    listed += [*(signs if d != "s32" else ()), *(transposes[from_registers:] if bits_of(a) == 16 else ())]
    listed = ", ".join(map(str, listed))
    code = f"""
        and.b32 t, smem, 0x3ffff; shr.u32 t, t, 4; cvt.u64.u32 at, t; add.u64 da, da, at; add.u64 db, db, at;
        wgmma.fence.sync.aligned; {opcode} {vector("d", len(sums))}, {listed};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    """
    halves = (("a", a, _A_BYTES), ("b", b, _B_BYTES))
    memory = np.hstack([elements(kind, name, size * 8 // bits_of(kind)).view(np.uint8) for name, kind, size in halves])
    name = f"{opcode} {listed.replace(vector('a', 4), 'a')};"
    name += f" p={accumulates:d} swizzle={swizzle} start={start} base={base}"
    return on_registers(name, code, inputs, dict.fromkeys(sums, "b32"), shared=memory)
