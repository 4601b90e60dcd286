"""An exported file: what it is and how to build it, then the kernels, and then their launcher."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import __version__
from pipeline.calls.candidate import Candidate
from pipeline.calls.export.inlining import Inlined, comment
from pipeline.calls.export.launcher import HELPERS, LauncherText, c_name
from pipeline.calls.recipe import WORKSPACE_ALIGNMENT, Recipe
from pipeline.compiler import nvcc, signature
from pipeline.compiler.options import names_a_standard, sort_options
from pipeline.compiler.program import Build
from pipeline.compiler.sources import source_files
from pipeline.errors import CompileError, ConfigError, NotInstalled, Status
from pipeline.operations.baselines import plan_subject
from pipeline.resources import KERNELS
from pipeline.results.reader import Results
from pipeline.results.record import CaseRecord
from pipeline.results.wording import is_doubt, setting_fields
from pipeline.sweep.devices import recorded_facts
from pipeline.sweep.identity import SHIPPED
from pipeline.sweep.rebuild import Rebuilder

_SUPPORT = KERNELS / "calls"
_STAMP = "Exported by kernelbed"
_PARAMS = "kernel.params."

Addresses = dict[tuple[Build, str], str]


@dataclass(frozen=True)
class Exported:
    text: str
    declaration: str
    arch: str
    options: tuple[str, ...]  # for nvcc
    notes: tuple[str, ...]

    def objection(self, path: Path) -> str | None:
        """Why nvcc refuses the file, as written to `path`. None too if nvcc is not installed."""
        build = sort_options(Build(path, "", options=self.options, compiler="nvcc"))
        try:
            with nvcc.job(build, self.arch, source_files(build), "cuda_runtime.h", "") as job:
                job.compile("-c")
        except CompileError as error:
            return str(error)
        except NotInstalled:
            pass
        return None


def is_exported(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _STAMP.encode() in file.readline(200)
    return False


def export_case(results: Results, case: str, path: Path) -> Exported:
    record = results.record(case)
    if record.outcome.status not in (Status.PASSED, Status.NOT_VERIFIED):
        raise ConfigError(f"--case: {record.case} is {record.outcome.status}. Choose one that passed.")
    name = re.sub(r"^(?=\d|_)", "kernel_", re.sub(r"\W", "_", path.stem, flags=re.ASCII))
    with TemporaryDirectory(prefix="kernelbed-export-") as scratch:
        rebuilder = Rebuilder(results, Path(scratch).resolve(), ())
        candidate = Candidate(rebuilder, record)
        chosen = {key: value for key, value in record.columns.items() if key.startswith(_PARAMS)}
        operation = candidate.planned_for(recorded_facts(record.provenance), chosen if candidate.is_builtin else {})
        subject = plan_subject(operation, operation.config.kernel, "kernel")
        if not subject.launches:
            raise ConfigError(f"--case: {record.case} ran {subject.name}, which is not CUDA source. Choose another.")
        recipe = Recipe(subject, operation.tensors, operation.facts)
        addresses: Addresses = {}
        kernels = list(_kernels(recipe, name, candidate.is_builtin, addresses))
        notes = tuple(_notes(record, recipe, candidate.is_builtin))
    launcher = LauncherText(recipe, addresses)
    own = [each for build in recipe.binaries for each in sort_options(build).options]
    standard = () if any(map(names_a_standard, recipe.binaries)) else ("-std=c++20",)
    as_verified = (*standard, *nvcc.AS_NVRTC, *own)
    options = () if candidate.is_builtin else tuple(dict.fromkeys(as_verified))
    declaration = launcher.declaration(f"{name}_launch")
    parts = [comment("\n".join(_about(record, recipe, launcher, path, name, options, notes))), *kernels]
    if any(build.is_launcher for build in recipe.binaries):
        parts.insert(1, re.sub(r"#include <stand_ins/.*\n", "", (KERNELS / "launcher" / "call.cuh").read_text()))
    for helper in ("launch.cuh", "tensor_map.cuh")[: 1 + launcher.has_tensor_maps]:
        parts.append((_SUPPORT / helper).read_text().replace("namespace support", f"namespace {name}_support"))
    if launcher.workspace_bytes:
        parts.append(f'extern "C" const size_t {name}_workspace_bytes = {launcher.workspace_bytes};\n')
    used = (each for each in HELPERS if re.search(rf"\b{each}[(< ]", launcher.body))
    usings = "".join(f"  using {name}_support::{each};\n" for each in used)  # these hide any such name of the user's
    parts.append(f"{declaration} {{\n{usings}{launcher.body}  return cudaSuccess;\n}}\n#undef KB_TRY\n")
    text = re.sub(r"\b__kb\b", f"{name}_support", "\n".join(parts))
    return Exported(text, declaration, recipe.facts.arch, options, notes)


def _kernels(recipe: Recipe, name: str, is_builtin: bool, addresses: Addresses) -> Iterator[str]:
    """One text for all the builds that differ only in their entry. A lone one of the user's stays as it is written.
    The others get a namespace each, so that they clash neither with each other nor with another exported file."""
    units: dict[Build, list[Build]] = {}
    for build in recipe.binaries:
        units.setdefault(replace(build, entry="", symbols=(), is_launcher=False), []).append(build)
    users = [unit for unit in units if not is_builtin and unit.source.parent != _SUPPORT]
    for number, (unit, builds) in enumerate(units.items()):
        namespace, ending = None if users == [unit] else f"{name}_part_{number}", ""
        for build in builds:
            kernel, _, *symbols = signature.name_expressions(build)
            for symbol, expression in zip(("", *build.symbols), (kernel, *symbols), strict=True):
                variable = f"{name}_{'symbol' if symbol else 'kernel'}_{len(addresses)}"
                addresses[build, symbol] = f"{namespace}::{variable}" if namespace else variable
                if build.is_launcher:
                    ending += f"static const auto {variable} = {signature.launcher_expression(build.entry)};\n"
                else:
                    ending += f"static const void* const {variable} = (const void*){expression};\n"
        wanted = " ".join(word for build in builds for word in (build.entry, *build.symbols))
        yield Inlined(sort_options(replace(unit, entry=wanted)), source_files(unit), namespace).text(ending)


def _notes(record: CaseRecord, recipe: Recipe, is_builtin: bool) -> Iterator[str]:
    if record.outcome.status != Status.PASSED:
        yield "This case was not verified."
    yield from filter(is_doubt, record.outcome.warnings)
    if not recipe.facts.is_gpu and (is_builtin or "sm_count" in record.config):
        yield f"It was planned for the host device's {recipe.facts.sm_count} SMs. For speed, sweep on your GPU."
    installed = {path: text for build in recipe.binaries for path, text in source_files(build).items()}
    for source, text in record.sources.items():
        if source.startswith(SHIPPED) and installed.get(KERNELS / source.removeprefix(SHIPPED), text) != text:
            yield "The built-in sources have changed since the case ran, and these are today's. Replay it to be sure."
            return


def _about(
    record: CaseRecord,
    recipe: Recipe,
    launcher: LauncherText,
    path: Path,
    name: str,
    options: tuple[str, ...],
    notes: tuple[str, ...],
) -> Iterator[str]:
    yield f"Case {record.case}, {record.outcome.status}. {_STAMP} {__version__}."
    yield from (f"  {label:<9}{text}" for label, text in setting_fields(record.columns) if text and label != "tensors")
    yield from notes
    target = nvcc.target_option(recipe.facts.arch)
    yield from ("", f"  {shlex.join(('nvcc', target, *options, '-c', path.name))}", "")
    yield from (f"  {launcher.declaration(f'{name}_launch')};", "")
    yield "It queues the kernel for this one problem, and does not wait. Device pointers, aligned to 16 bytes:"
    for tensor in map(recipe.tensors.__getitem__, launcher.tensors):
        spec = tensor.spec
        strides = [axis.stride for axis in spec.axes] if spec.strides else spec.layout.name
        yield f"  {c_name(spec.name):<11}{tensor.role}, {spec.dtype}, shape {list(spec.shape)}, strides {strides}"
    if launcher.workspace_bytes:
        size = f"{name}_workspace_bytes = {launcher.workspace_bytes}"
        yield f"  {'workspace':<11}{size}, aligned to {WORKSPACE_ALIGNMENT}. Calls that run at once need one each."
