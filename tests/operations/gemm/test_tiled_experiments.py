"""The shipped sliced-K sweeps, through the command."""

import subprocess
import sys

import h5py
import numpy as np
import pytest


def sweep(experiment, device_kind, path, *overrides):
    words = [f"experiment={experiment}", f"device={device_kind}", f"output.path={path}", *overrides]
    done = subprocess.run([sys.executable, "-m", "pipeline", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return h5py.File(path)


def test_the_small_sweep_passes_and_stores_partials_that_add_up_to_the_product(device_kind, tmp_path):
    with sweep("sliced_k_small", device_kind, tmp_path / "small.h5") as results:
        assert list(results["summary/status"].asstr()) == ["passed"] * 18
        for case, slices in zip(results["summary/case"].asstr(), results["summary/kernel.params.slices"], strict=True):
            tensors = {name: values[()].astype(float) for name, values in results[f"cases/{case}/tensors"].items()}
            total = sum(tensors[f"workspace_partial_{index}"] for index in range(slices))
            rounding = 131 * 2.0**-23 * (abs(tensors["A"]) @ abs(tensors["B"]))
            assert np.all(abs(total - tensors["A"] @ tensors["B"]) <= rounding)


@pytest.mark.gpu
def test_the_full_sweep_passes_on_a_gpu(tmp_path):
    with sweep("sliced_k", "cuda", tmp_path / "full.h5", "output.tensors=none") as results:
        assert list(results["summary/status"].asstr()) == ["passed"] * 576
