import json
from pathlib import Path

import pytest

import pipeline

HERE = Path(__file__).parent


def words_of(settings):
    """Mappings and lists in Hydra's spelling, which leaves keys unquoted."""

    def spelt(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key}: {spelt(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    return [f"++{key}={spelt(value)}" for key, value in settings.items()]


@pytest.fixture
def usual_arrays(device):
    return "torch" if device.facts.is_gpu else "numpy"


@pytest.fixture(params=["torch", "numpy or cupy"])
def arrays(request, device):
    return request.param.split(" or ")[-device.facts.is_gpu]


@pytest.fixture
def run(run_on, device):
    """A function of functions.py as the kernel of twice.yaml, in this process."""

    def run(function, arrays, settings=None):
        chosen = {"kernel.python": function if ":" in function else f"functions.py:{function}", "kernel.arrays": arrays}
        return run_on(device, *words_of(chosen | (settings or {})), file=HERE / "twice.yaml")

    return run


@pytest.fixture
def sweep(tmp_path):
    """The rows that a whole run of twice.yaml records."""

    def sweep(settings, *words, file=HERE / "twice.yaml"):
        words = [f"output.path={tmp_path / 'results.h5'}", "sweep.leaders=0", *words_of(settings), *words]
        with pipeline.run(file, words, multirun=True) as results:
            return [case.row for case in results]

    return sweep
