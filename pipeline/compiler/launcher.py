"""Building a source into a shared library that calls one of its host functions."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pipeline.compiler import cache, nvcc, signature
from pipeline.compiler.output import Cubin, Output
from pipeline.compiler.program import Binary, Build, Parameter, Resources, Target
from pipeline.compiler.unit import as_one_text
from pipeline.resources import KERNELS

LAUNCHER = KERNELS / "launcher"
# A launch that names no stream can then be captured; and no two libraries share a static variable.
_OPTIONS = ("--default-stream=per-thread", "-Xcompiler=-fPIC,-fvisibility=hidden,-fno-gnu-unique")
_SECTIONS = "-Xcompiler=-ffunction-sections,-fdata-sections"  # the linker drops the host code that is never reached
_ENDING = """constexpr auto __kb_launcher = {};
auto* __kb_signature = __kb::__signature<decltype(__kb::__describe(__kb::__by_value(__kb_launcher)))>;
extern "C" long __kb_launch(void* const* __values) {{ return __kb::__call(__kb_launcher, __values); }}
"""
_ENTRY = re.compile(r"\.entry ([\w$]+)\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param [^,]*?\.[busf](\d+) [^,\[]*(?:\[(\d+)\])?")
_OF_NVIDIA = re.compile(r"(__)?(cu|nv)[a-z]*[A-Z]\w*")


def compile_launcher(build: Build, target: Target, files: Mapping[Path, str]) -> tuple[Cubin, Binary]:
    """The device code of the whole file, and the library."""
    ending = _ENDING.format(signature.launcher_expression(build.entry))
    with nvcc.job(build, target.arch, files, str(LAUNCHER / "call.cuh"), ending) as job:
        optimise = () if any(re.match(r"-O\d|--optimize", option) for option in build.options) else ("-O2",)
        log = job.compile(*_OPTIONS, _SECTIONS, *optimise, "--keep", "-c")
        cubin, ptx = next(job.folder.glob("unit*.cubin")).read_bytes(), job.ptx(next(job.folder.glob("unit*.ptx")).name)
        host_library = cache.store_code(_link(job, is_gpu=False), ".so")
        library = cache.store_code(_link(job, is_gpu=True), ".so") if target.is_gpu else host_library
    entries, output = dict(_ENTRY.findall(ptx)), Output(log, cubin, ptx)
    described = next(name for name in entries if name.startswith("_ZN4__kb11__signature"))
    code = {"ptx": cache.store_code(ptx.encode(), ".ptx")}
    path = cache.store_code(cubin, ".cubin") if target.is_gpu else code["ptx"]
    kernels = tuple(
        Binary(cache.digest(path.stem, name), path, name, {}, _sizes(entries[name]), output.resources(name), code)
        for name in dict.fromkeys([described, *entries])
    )
    about = ("", dict[str, str](), signature.parameters(described), Resources(0, 0, 0))
    return Cubin(cubin, ptx, as_one_text(build, files), *about), Binary("", library, *about, {}, kernels, host_library)


def _link(job: nvcc.Job, is_gpu: bool) -> bytes:
    options = [option for option in job.build.options if re.match(r"-L|-l(?!ineinfo)|-Xlinker=", option)]
    if is_gpu:
        options = [each for option in options for each in _as_installed(option)]
    else:
        options = ["--cudart=none", "--cudadevrt=none", *(each for each in options if not re.match("-l(cu|nv)", each))]
        (job.folder / "lacking.cpp").write_text(_lacking(_symbols(job.folder / "unit.o", "U")))
        options.append("lacking.cpp")
    shutil.copyfile(LAUNCHER / "guard.h", job.folder / "guard.h")
    shutil.copyfile(LAUNCHER / ("gpu.cpp" if is_gpu else "host.cpp"), job.folder / "runtime.cpp")
    ours = replace(job, build=replace(job.build, options=(), include_dirs=()))
    ours.run(*_OPTIONS, "-c", "runtime.cpp")
    wrapped = (name[7:] for name in _symbols(job.folder / "runtime.o", "T") if name.startswith("__wrap_"))
    linker = ",".join(["--gc-sections", "-Bsymbolic", "--exclude-libs=ALL", *(f"--wrap={name}" for name in wrapped)])
    ours.run(*_OPTIONS, "-shared", f"-Xlinker={linker}", "unit.o", "runtime.o", *options, "-o", "unit.so")
    return (job.folder / "unit.so").read_bytes()


def _as_installed(option: str) -> list[str]:
    """NVIDIA's libraries are loaded beforehand, from wherever they are: a wheel has no name for a linker to find."""
    if option.startswith("-L="):
        return [option, f"-Xlinker=-rpath,{option[3:]}"]
    return [] if re.match("-l(cu|nv)", option) else [option]


def _symbols(object_file: Path, kind: str) -> list[str]:
    listing = subprocess.run(["nm", "-P", object_file], capture_output=True, text=True, check=True).stdout
    return [fields[0] for fields in map(str.split, listing.splitlines()) if fields[1] == kind]


def _lacking(undefined: list[str]) -> str:
    """A function of NVIDIA's that the host device lacks is an obstacle only if it is called."""
    return 'extern "C" void __kb_lacks(const char*);\n' + "".join(
        f'extern "C" __attribute__((weak)) void {name}() {{ __kb_lacks("{name}"); }}\n'
        for name in filter(_OF_NVIDIA.fullmatch, undefined)
    )


def _sizes(declarations: str) -> tuple[Parameter, ...]:
    sizes = (int(bits) // 8 * int(count or 1) for bits, count in _PARAMETER.findall(declarations))
    return tuple(Parameter("", "struct", size) for size in sizes)
