"""Instructions that each thread runs alone on its registers."""

import numpy as np

from .operands import below, bits_of, column
from .probe import Error, expand, forms, on_registers

_INTEGERS = "{u16,u32,u64,s16,s32,s64}"
_ROUNDED = "{rn,rz,rm,rp}"
_HALVES, _BRAINS = "{f16,f16x2}", "{bf16,bf16x2}"
_ORDERED = "eq,ne,lt,le,gt,ge"
_ANY_ORDER = f"{{{_ORDERED},equ,neu,ltu,leu,gtu,geu,num,nan}}"
_SIGNS = "{u32,s32}"


def _same(pattern, sources, **options):
    return forms(pattern, *[-1] * (sources + 1), **options)


def integer():
    for pattern in ("{add,sub,min,max,mul.hi,mul.lo}." + _INTEGERS, "{add,min,max}.{u16x2,s16x2}", "{add,sub}.sat.s32"):
        yield from _same(pattern, 2)
    yield from _same("{min,max}.relu.{s32,s16x2}", 2)
    yield from _same("mul24.{hi,lo}." + _SIGNS, 2)
    for pattern in ("{mad.hi,mad.lo,sad}." + _INTEGERS, "mad24.{hi,lo}." + _SIGNS, "{mad,mad24}.hi.sat.s32"):
        yield from _same(pattern, 3)
    for kind in expand("{u,s}{16,32}"):
        wide = f"{kind[0]}{2 * bits_of(kind)}"
        yield from forms(f"mul.wide.{kind}", wide, kind, kind)
        yield from forms(f"mad.wide.{kind}", wide, kind, kind, wide)
    for kind in expand(_INTEGERS):  # the ISA leaves division by zero to the machine
        yield from forms("{div,rem}." + kind, kind, kind, np.maximum(column(kind, 1, 2048), 1))
    yield from _same("{abs,neg}.{s16,s32,s64}", 1)
    yield from _same("{dp4a,dp2a.lo,dp2a.hi}." + f"{_SIGNS}.{_SIGNS}", 3)
    for kind in expand("{u,s}{32,64}"):
        inputs = {name: column(kind, at, 2048) for at, name in enumerate("abce")}
        for first, second in (("add", "addc"), ("sub", "subc"), ("mad.lo", "madc.hi"), ("mad.hi", "madc.lo")):
            more = ", e" if "mad" in first else ""
            code = f"{first}.cc.{kind} d, a, b{more}; {second}.cc.{kind} f, b, c{more}; {second}.{kind} g, c, a{more};"
            yield on_registers(f"{first}.cc, {second}.{kind}", code, inputs, dict.fromkeys("dfg", kind))


def bits():
    start, length = (below(seed, 2048, 80).astype(np.uint32) for seed in ("start", "length"))
    yield from _same("{and,or,xor}.{b16,b32,b64}", 2)
    yield from _same("{not,cnot}.{b16,b32,b64}", 1)
    yield from _same("{and,or,xor}.pred", 2)
    yield from _same("{not,mov}.pred", 1)
    yield from _same("brev.{b32,b64}", 1)
    yield from forms("{popc,clz}.{b32,b64}", "u32", -1)
    yield from forms("bfind{,.shiftamt}.{u32,u64,s32,s64}", "u32", -1)
    yield from forms("bfe.{u32,u64,s32,s64}", -1, -1, start, length)
    yield from forms("bfi.{b32,b64}", -1, -1, -1, start, length)
    yield from forms("fns.b32", -1, -1, start % 32, (length % 17 - 8).astype(np.uint32))
    yield from forms("szext.{clamp,wrap}." + _SIGNS, -1, -1, length)
    yield from forms("bmsk.{clamp,wrap}.b32", -1, start, length)
    yield from forms("{shl,shr}.{b16,b32,b64}", -1, -1, "u32")
    yield from forms("shr." + _INTEGERS, -1, -1, "u32")
    yield from _same("shf.{l,r}.{clamp,wrap}.b32", 3)
    yield from forms("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", 1, 1, 1, 1)
    yield from _same("lop3.b32", 3, operands="d, a, b, c, {0,0x1e,0x6a,0x80,0x96,0xca,0xe8,0xea,0xfe,0xff}")
    yield from forms("lop3.{or,and}.b32", -1, -1, -1, -1, "pred", operands="d|p, a, b, c, 0x80, e")
    for whole, part, count in (("b32", "b16", 2), ("b64", "b32", 2), ("b64", "b16", 4)):
        names = "abce"[:count]
        yield from forms(f"mov.{whole}", whole, *[part] * count, operands=f"d, {{{', '.join(names)}}}")
        code = f"mov.{whole} {{{', '.join(names)}}}, x;"
        yield on_registers(code[:-1], code, {"x": column(whole, 0, 2048)}, dict.fromkeys(names, part))


def video():
    types = f"{_SIGNS}.{_SIGNS}.{_SIGNS}"
    for lanes, selected in (("2", "d.h1, a.h12, b.h03, c"), ("4", "d.b20, a.b0527, b.b3614, c")):
        operations = "{vadd,vsub,vavrg,vabsdiff,vmin,vmax}" + lanes
        yield from forms(operations + ".{u32.u32.u32,s32.s32.s32,u32.s32.u32}{,.sat,.add}", 1, 1, 1, 1)
        yield from forms(operations + ".s32.u32.s32{.sat,.add}", 1, 1, 1, 1, operands=selected)
        yield from forms(f"vset{lanes}.{{u32.u32,s32.s32}}.{{{_ORDERED}}}{{,.add}}", 1, 1, 1, 1)
    scalar = "{vadd,vsub,vabsdiff,vmin,vmax}"
    yield from forms(scalar + ".{u32.u32.u32,s32.s32.s32,s32.u32.s32}{,.sat}", 1, 1, 1)
    yield from forms(scalar + ".s32.s32.u32{.add,.min,.max}", 1, 1, 1, 1, operands="d, a.b1, b.h1, c")
    yield from forms(scalar + ".u32.s32.s32.sat", 1, 1, 1, 1, operands="{d.b2,d.h0}, a.h0, b.b3, c")
    yield from forms("{vshl,vshr}.{u32.u32,s32.s32}.u32{.clamp,.wrap}", 1, 1, 1)
    yield from forms("{vshl,vshr}.u32.u32.u32{.clamp,.wrap}.add", 1, 1, 1, 1)
    yield from forms(f"vset.{{u32.u32,s32.s32}}.{{{_ORDERED}}}", 1, 1, 1)
    yield from forms(f"vmad.{types}", 1, 1, 1, 1, operands="d, a.h0, b.b1, c")


def floating():
    for pattern in ("{add,sub,mul}{,.rn,.rz,.rm,.rp}{,.ftz}{,.sat}.f32", "{add,sub,mul}{,.rn,.rz,.rm,.rp}.f64"):
        yield from _same(pattern, 2)
    yield from _same(f"{{fma,mad}}.{_ROUNDED}{{.f32,.ftz.f32,.sat.f32,.ftz.sat.f32,.f64}}", 3)
    yield from _same(f"div.{_ROUNDED}{{.f32,.ftz.f32,.f64}}", 2)
    yield from _same(f"{{rcp,sqrt}}.{_ROUNDED}{{.f32,.ftz.f32,.f64}}", 1)
    yield from _same("{abs,neg}{.f32,.ftz.f32,.f64}", 1)
    yield from _same("{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.f32", 2)
    yield from _same("{min.f64,max.f64,copysign.f32,copysign.f64}", 2)
    yield from forms("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pred", -1)


def half():
    yield from _same("{add,sub,mul}{,.rn}{,.ftz}{,.sat}." + _HALVES, 2)
    yield from _same("{add,sub,mul}{,.rn}." + _BRAINS, 2)
    yield from _same("fma.rn{,.ftz}{,.sat,.relu}." + _HALVES, 3)
    yield from _same("fma.rn{,.relu}." + _BRAINS, 3)
    yield from _same("fma.rn.oob{,.relu}.{f16,f16x2,bf16,bf16x2}", 3)
    yield from _same("{abs,neg}{.f16,.f16x2,.ftz.f16,.ftz.f16x2,.bf16,.bf16x2}", 1)
    yield from _same("{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}." + _HALVES, 2)
    yield from _same("{min,max}{,.NaN}{,.xorsign.abs}." + _BRAINS, 2)


def approximate():
    def within(pattern, sources=1, **error):
        return _same(pattern, sources, error=Error(**error), count=256)

    yield from within("{rcp,sqrt}.approx{,.ftz}.f32", relative=2**-23)
    yield from within("rsqrt.approx{,.ftz}.f32", relative=2**-22.9)
    yield from within("ex2.approx{,.ftz}.f32", relative=2**-22)
    yield from within("lg2.approx{,.ftz}.f32", relative=2**-22, absolute=2**-22)
    yield from within("tanh.approx.f32", relative=2**-11)
    yield from within("div.{approx,full}{,.ftz}.f32", 2, relative=2**-22)
    yield from within("{rcp,rsqrt}.approx.ftz.f64", relative=2**-19)  # they see and give 20 bits of fraction
    yield from within("rsqrt.approx.f64", relative=2**-52)
    yield from within("ex2.approx." + _HALVES, relative=2**-9.9)
    yield from within("ex2.approx.ftz." + _BRAINS, relative=2**-7)
    yield from within("tanh.approx." + _HALVES, absolute=2**-10.987)
    yield from within("tanh.approx." + _BRAINS, absolute=2**-8)
    angles = ((below("angle", 256, 12567) - 6283) / 1000).astype(np.float32)
    angles[:4] = 0, -0.0, np.inf, np.nan
    yield from forms("{sin,cos}.approx{,.ftz}.f32", -1, angles, error=Error(absolute=2**-20.5), count=256)


def comparison():
    floats = "{.f32,.ftz.f32,.f64,.f16,.ftz.f16,.bf16}"
    for tests in (f"{{{_ORDERED}}}.{_INTEGERS}", "{lo,ls,hi,hs}.{u16,u32,u64}", "{eq,ne}.{b16,b32,b64}"):
        yield from forms("setp." + tests, "pred", -1, -1)
    yield from forms(f"setp.{_ANY_ORDER}{floats}", "pred", -1, -1)
    yield from forms(f"setp.{_ANY_ORDER}{{.f16x2,.ftz.f16x2,.bf16x2}}", "pred", -1, -1, operands="d|p, a, b")
    combined = "lt.{and,or,xor}"
    yield from forms(f"setp.{combined}.{{s32,f32,f16x2}}", "pred", -1, -1, "pred", operands="d|p, a, b, {c,!c}")
    yield from forms(f"set.{combined}.{{u32.s64,f32.f32,f16x2.f16x2}}", -2, -1, -1, "pred", operands="d, a, b, {c,!c}")
    yield from forms(f"set.{_ANY_ORDER}.{{u32.f32,f16.f16,f16x2.f16x2,bf16x2.bf16x2,u32.f16x2}}", -2, -1, -1)
    for types in (
        "{u32,s32,f32,f16,bf16}.{u16,u32,u64,s16,s32,s64,f32,f64}",
        "{u16,s16,u32,s32}.{f16,bf16}",
        "{u32,s32}.bf16x2",
        "ftz.{u32.f32,f16.f32,f16.f16,s32.f16x2,f16x2.f16x2}",
    ):
        yield from forms("set.le." + types, -2, -1, -1)
    yield from forms("selp.{b16,b32,b64,u16,s32,u64,f32,f64}", -1, -1, -1, "pred")
    yield from forms("slct.{b16,u32,s64,f32,f64}.{s32,f32}", -2, -2, -2, -1)
    yield from forms("slct.ftz.b32.f32", -2, -2, -2, -1)


def _convert(pattern, sources=1):
    return forms("cvt" + pattern, -2, *[-1] * sources)


def integer_conversion():
    integers = expand("{u,s}{8,16,32,64}")
    for to in integers:
        for source in integers:
            holds_all = bits_of(to) > bits_of(source) and (to[0], source[0]) != ("u", "s")
            yield from _convert(f"{'' if holds_all or to == source else '{,.sat}'}.{to}.{source}")
        yield from _convert(f".{{rni,rzi,rmi,rpi}}{{.{to}.f16,.{to}.f32,.ftz.{to}.f32,.{to}.f64}}")
        yield from _convert(f".{_ROUNDED}.{{f16,f32,f64}}.{to}")
        yield from _convert(f".rzi.sat.{to}.f32")
        yield from _convert(f".rn.sat.f32.{to}")
        if bits_of(to) > 8:
            yield from _convert(f".{{rni,rzi,rmi,rpi}}.{to}.bf16")
            yield from _convert(f".{_ROUNDED}.bf16.{to}")
    # A register may be wider than the instruction's type.
    yield from forms("cvt.{s32.s8,u32.u8,s32.s16,s8.s32,u8.s32,s16.u32}", "b32", "b32", operands="d, a")
    yield from forms("cvt.{s64.s8,s64.s32,u64.u16,s32.s64}", "b64", "b64", operands="d, a")
    yield from forms("cvt.pack.sat.{u16,s16}.s32", -1, -1, -1)
    yield from forms("cvt.pack.sat.{u2,s2,u4,s4,u8,s8}.s32.b32", -1, -2, -2, -1)


def float_conversion():
    yield from _convert("{,.rni,.rzi,.rmi,.rpi}{,.sat}.{f16.f16,f32.f32,f64.f64}")
    yield from _convert("{,.rni,.rzi,.rmi,.rpi}{.bf16.bf16,.ftz.f32.f32,.ftz.sat.f32.f32}")
    yield from _convert("{,.sat}.{f32.f16,f64.f16,f64.f32}")
    yield from _convert(".{f32.bf16,f64.bf16,ftz.f32.f16,ftz.f32.bf16,ftz.f64.f32}")
    yield from _convert(f".{_ROUNDED}{{,.sat}}.{{f16.f32,f16.f64,f32.f64}}")
    yield from _convert(f".{_ROUNDED}.{{bf16.f32,bf16.f64,bf16.f16,f16.bf16,ftz.f16.f32,ftz.bf16.f32,ftz.f32.f64}}")
    yield from _convert(".{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32")
    yield from _convert(".{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32", 2)
    yield from _convert(".{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32")
    yield from _convert(".rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", 2)
    yield from _convert(".rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2")
    yield from _convert(".rn{,.relu}.f16x2.{e4m3x2,e5m2x2}")
