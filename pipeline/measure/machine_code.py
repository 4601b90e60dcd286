"""What a kernel's machine code holds. It is read from the cubin, since nvdisasm takes half a second to start."""

import hashlib
import struct
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.compiler.program import Binary
from pipeline.results.record import Value

# An instruction is 16 bytes. Its low 9 bits give the operation, and the next 3 the form of its operands.
_FORMS = range(0, 1 << 12, 1 << 9)
_LOCAL = [form | operation for operation in (0x183, 0x187) for form in _FORMS]  # LDL, STL
_TENSOR = [0x237, 0x23C, 0x23D, 0x23F, 0x27A, 0x47A, 0x47F]  # a warp's: IMMA, HMMA, BMMA, DMMA, QMMA, OMMA
_TENSOR += [form | operation for operation in (*range(0x1F0, 0x1F4), 0x1EA) for form in _FORMS]  # GMMA, UTCMMA
_VOLTAS_HMMA = 0x236  # an addition from Hopper on
_SECTION = struct.Struct("<I20xQQ")  # of an ELF file: its name, offset and size


def machine_code(binaries: Sequence[Binary], capability: tuple[int, int]) -> dict[str, Value]:
    """The digest leaves out names, paths and line numbers, so an edit that changes no instruction keeps it."""
    parts = [_summary(each.code["cubin"], each.lowered_name, capability < (8, 0)) for each in binaries]
    digests, tensor, local = zip(*parts, strict=True)
    digest = hashlib.sha256(b"".join(digests)).hexdigest()[:12]
    return {"tensor_instructions": sum(tensor), "local_instructions": sum(local), "machine_code": digest}


def functions_of(cubin: bytes, entry: str) -> dict[str, bytes]:
    """The code of a kernel, and of any functions that stand apart from it. Of all kernels, if `entry` is none."""
    sections = _sections(cubin)
    code = {name.removeprefix(".text."): data for name, data in sections.items() if name.startswith(".text.")}
    others = {name for name in code if f".nv.constant0.{name}" in sections} - {entry} if entry in code else set()
    return {name: data for name, data in code.items() if name not in others}


@lru_cache(4096)
def _summary(cubin: Path, entry: str, has_voltas_mma: bool) -> tuple[bytes, int, int]:
    code = b"".join(functions_of(cubin.read_bytes(), entry).values())
    counts = np.bincount(np.frombuffer(code, "<u2")[::8] & 0xFFF, minlength=1 << 12)
    tensor = counts[_TENSOR].sum() + has_voltas_mma * counts[_VOLTAS_HMMA]
    return hashlib.sha256(code).digest(), int(tensor), int(counts[_LOCAL].sum())


def _sections(elf: bytes) -> dict[str, bytes]:
    table, step, count, of_names = struct.unpack_from("<40xQ10xHHH", elf)
    headers = [_SECTION.unpack_from(elf, table + index * step) for index in range(count)]
    names = headers[of_names][1]
    return {
        elf[names + name : elf.index(0, names + name)].decode(errors="replace"): elf[start : start + size]
        for name, start, size in headers
    }
