"""The GPU's answers. To record them again, on a Hopper GPU:

    python -m tests.device.instructions.record [FOLDER]

FOLDER gets every probe's whole results, which show where the host differs when a digest does.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.device.discovery import find_devices, open_device
from pipeline.errors import CaseError

from . import copy_forms, matrix_forms, scalar_forms, thread_forms
from .probe import FAULT, Family

FAMILIES = {
    name: forms
    for module in (scalar_forms, thread_forms, matrix_forms, copy_forms)
    for name, forms in vars(module).items()
    if callable(forms) and forms.__module__ == module.__name__ and not name.startswith("_")
}
_ANSWERS = Path(__file__).with_name("answers")


@cache
def probes_of(family):
    return list({probe.name: probe for probe in FAMILIES[family]()}.values())


@cache
def recorded(family):
    return dict(line.split("\t") for line in (_ANSWERS / f"{family}.tsv").read_text().splitlines())


def ask_gpu(family):
    """Each probe's results, or None if it faults. A fault ends its process's use of the GPU, so another goes on."""
    results = []
    while len(results) < len(probes_of(family)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results += process.submit(_run_until_fault, family, len(results)).result()
    return results


def summaries(family, results):
    pairs = zip(probes_of(family), results, strict=True)
    return {probe.name: FAULT if result is None else probe.summary(result) for probe, result in pairs}


def _run_until_fault(family, first):
    results = []
    with tempfile.TemporaryDirectory() as folder:
        kernel = Family(probes_of(family), open_device(find_devices("cuda").devices[0]), folder)
    try:
        for probe in probes_of(family)[first:]:
            results.append(kernel.run(probe))
    except CaseError as error:
        print(f"{probe.name}: {error}")
        results.append(None)
    return results


def _record(family, folder):
    results = ask_gpu(family)
    lines = [f"{name}\t{summary}\n" for name, summary in summaries(family, results).items()]
    (_ANSWERS / f"{family}.tsv").write_text("".join(lines))
    if folder:
        named = {probe.name: result for probe, result in zip(probes_of(family), results, strict=True)}
        np.savez_compressed(folder / family, **{name: result for name, result in named.items() if result is not None})


if __name__ == "__main__":
    with ThreadPoolExecutor() as threads:
        for done in [threads.submit(_record, family, sys.argv[1:] and Path(sys.argv[1])) for family in FAMILIES]:
            done.result()
