"""NVIDIA's compute-sanitizer, on a process that does nothing but run the subject once.

There each tensor is an allocation of its exact size, since a guard band would hide a stray access from the tool.
"""

import pickle
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cuda import pathfinder

from pipeline.compiler.program import Binary, Build
from pipeline.device.discovery import open_device
from pipeline.device.protocol import Device, DeviceFacts
from pipeline.errors import NotInstalled, NotSupported, how_to_install
from pipeline.resources import child_environment
from pipeline.subjects.protocol import Site, Subject
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.verify.sanitizer import Findings

TOOLS = {"memcheck": ("--padding", "4096", "--report-api-errors", "no"), "racecheck": ()}
_PREFIX = "========="
_PIECE_BYTES = 64 << 20
_MOST_LINES = 6
_DONE = "the subject has run"


@dataclass(frozen=True)
class _Job:
    facts: DeviceFacts
    subject: Subject
    binaries: Mapping[Build, Binary]
    tensors: Mapping[str, TensorSpec]  # their bytes are in files beside the job's, by number


def find_compute_sanitizer(facts: DeviceFacts) -> str:
    if not facts.is_gpu:
        raise NotSupported("verify.sanitizer: nvidia needs a GPU. On the host device, use verify.sanitizer=host.")
    if not (found := shutil.which("compute-sanitizer") or pathfinder.find_nvidia_binary_utility("compute-sanitizer")):
        raise NotInstalled(f"verify.sanitizer: compute-sanitizer was not found. {how_to_install('sanitizer')}.")
    return found


def compute_sanitize(
    program: str, device: Device, subject: Subject, binaries: Mapping[Build, Binary], tensors: Mapping[str, TensorRef]
) -> Findings:
    """The tensors must be as the subject would find them."""
    with TemporaryDirectory(prefix="kernelbed-") as name, ThreadPoolExecutor() as pool:
        save_job(folder := Path(name), device, subject, binaries, tensors)
        found = list(pool.map(partial(_run_tool, program, folder), TOOLS))
    obstacle = next((each.obstacle for each in found if each.obstacle), "")
    fault = next((each.fault for each in found if each.fault), "")
    return Findings(fault, [warning for each in found for warning in each.warnings], obstacle, float(not obstacle))


def save_job(
    folder: Path, device: Device, subject: Subject, binaries: Mapping[Build, Binary], tensors: Mapping[str, TensorRef]
) -> None:
    job = _Job(device.facts, subject, dict(binaries), {name: ref.spec for name, ref in tensors.items()})
    (folder / "job").write_bytes(pickle.dumps(job))
    for number, ref in enumerate(tensors.values()):
        with (folder / str(number)).open("wb") as file:
            for offset, nbytes in _pieces(ref.spec):
                file.write(device.download(ref.pointer + offset, nbytes).data)


def _run_tool(program: str, folder: Path, tool: str) -> Findings:
    log = folder / f"{tool}.log"
    result = subprocess.run(
        [
            *(program, "--tool", tool, *TOOLS[tool], "--show-backtrace", "device", "--log-file", str(log)),
            *(sys.executable, "-P", "-c", f"from {__name__} import main; main()", str(folder)),
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=child_environment(),
    )
    findings = read_log(log.read_text(errors="replace") if log.exists() else "", tool)
    if not findings.fault and not findings.obstacle and _DONE not in result.stdout:
        last_words = (result.stdout + result.stderr).strip().rpartition("\n")[2]
        findings.obstacle = f"compute-sanitizer's {tool} ended with status {result.returncode}: {last_words}"
    return findings


def read_log(log: str, tool: str) -> Findings:
    """racecheck's own warnings are of races within one warp."""
    findings = Findings()
    for record in re.split(rf"^{_PREFIX} ?(?=\S)", log, flags=re.M):
        lines = [text for line in record.splitlines() if (text := " ".join(line.removeprefix(_PREFIX).split()))]
        if not lines or re.match("COMPUTE-SANITIZER|(ERROR|RACECHECK) SUMMARY", lines[0]):
            continue
        text = re.sub(r"\+0x[0-9a-f]+", "", "\n  ".join(lines[:_MOST_LINES]))
        if race := re.match(r"Warning: (.*Race reported.*)", text, re.S):
            findings.warnings = findings.warnings or [f"race: compute-sanitizer: {race[1]}"]
        elif "Race reported" in lines[0] or "by thread" in record:
            findings.fault = (
                findings.fault or f"an error, by compute-sanitizer's {tool}: {text.removeprefix('Error: ')}"
            )
        elif not lines[0].startswith("Warning"):
            findings.obstacle = findings.obstacle or f"compute-sanitizer's {tool} says: {lines[0]}"
    return findings


def _pieces(spec: TensorSpec) -> Iterator[tuple[int, int]]:
    return ((offset, min(_PIECE_BYTES, spec.nbytes - offset)) for offset in range(0, spec.nbytes, _PIECE_BYTES))


def main() -> None:
    run_job(Path(sys.argv[1]))
    print(_DONE, flush=True)


def run_job(folder: Path, device: Device | None = None) -> None:
    job: _Job = pickle.loads((folder / "job").read_bytes())
    device = device or open_device(job.facts)

    def allocate(spec: TensorSpec) -> TensorRef:
        rest_of_word = -spec.nbytes % 4 if spec.dtype.bits < 8 else 0  # such elements are written by atomics
        return TensorRef(device.allocate(spec.nbytes + rest_of_word), spec)

    tensors = {name: allocate(spec) for name, spec in job.tensors.items()}

    def load() -> None:
        for number, ref in enumerate(tensors.values()):
            for offset, nbytes in _pieces(ref.spec):
                device.upload(ref.pointer + offset, np.fromfile(folder / str(number), np.uint8, nbytes, offset=offset))

    load()  # a constant may be a tensor's contents
    work = job.subject.bind(Site(device, tensors, allocate, job.binaries))
    load()  # binding may have run it
    work()
    device.synchronize()
