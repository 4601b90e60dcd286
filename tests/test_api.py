import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import kernelbed
import pipeline

SAXPY = {"experiment": "saxpy", "problem.n": 8, "problem.a": np.float32(2), "timing": "none"}


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, kernelbed, pipeline; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cuda", "hydra", "numpy", "h5py", "torch"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(pipeline, name) for name in pipeline.__all__)
    assert not hasattr(pipeline, "Request")


def test_kernelbed_has_the_same_names_and_three_more():
    assert all(getattr(kernelbed, name) is getattr(pipeline, name) for name in pipeline.__all__)
    more = set(kernelbed.__all__) - set(pipeline.__all__)
    assert {getattr(kernelbed, name).__name__ for name in more} == {"conv2d", "load", "matmul"}
    assert not hasattr(kernelbed, "Request")


def test_arrays_are_inputs_and_results_come_back(device_kind, tmp_path):
    inputs = {"x": OnlyDLPack(np.arange(8.0)), "y": np.full(8, 0.5, ml_dtypes.bfloat16)}
    settings = SAXPY | {"device": device_kind, "output.path": tmp_path / "a,b [1].h5"}
    with pipeline.run(overrides=settings, inputs=inputs) as results:
        (case,) = results
        assert (case.status, results.path.name) == (pipeline.Status.PASSED, "a,b [1].h5")
        assert case.tensors["y"].tolist() == [0.5, 2.5, 4.5, 6.5, 8.5, 10.5, 12.5, 14.5]


@pytest.mark.gpu
def test_torch_tensors_on_the_gpu_are_inputs():
    torch = pytest.importorskip("torch")
    x = torch.arange(8, dtype=torch.bfloat16, device="cuda")
    with pipeline.run(overrides=SAXPY, inputs={"x": x, "y": torch.ones(8, requires_grad=True)}) as results:
        assert next(iter(results)).tensors["y"].tolist() == [1, 3, 5, 7, 9, 11, 13, 15]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"overrides": ["problem.mm=3"]}, "Did you mean m?"),
        ({"overrides": SAXPY, "inputs": {"X": np.ones(8)}}, "Did you mean x?"),
        ({"overrides": SAXPY, "inputs": {"x": ["a"]}}, "not an array of numbers"),
    ],
)
def test_a_bad_call_raises_with_the_cause(arguments, message):
    with pytest.raises(pipeline.KernelbedError, match=message):
        pipeline.run(**arguments)


def test_it_works_inside_another_hydra_application(tmp_path):
    from hydra import compose, initialize_config_dir

    from pipeline.config.request import load_request

    (tmp_path / "theirs.yaml").write_text("theirs: 1")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert load_request(None, ["tensors=u4", "verify=all"]).base.tensors["A"].dtype == "u4"
        assert compose("theirs").theirs == 1
