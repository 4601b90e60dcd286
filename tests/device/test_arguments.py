import struct

import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.device.allocations import Allocations
from pipeline.device.arguments import run
from pipeline.device.launch import Launch, Pointer, PointerArray, Resident, Scalar, Struct
from pipeline.device.parameters import check_arguments
from pipeline.errors import ConfigError
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download, upload

SOURCE = """
#include <cuda_fp16.h>
struct Mixed { char small; double wide; short last; };
__global__ void echo(double* out, int i, unsigned char u, float f, __half h, bool b, Mixed mixed,
                     const float* const* table, const float* nothing) {
  const double values[] = {double(i), double(u), f, __half2float(h), double(b), double(mixed.small), mixed.wide,
                           double(mixed.last), table[1][0], double(nothing == nullptr)};
  for (int index = 0; index < 10; ++index) out[index] = values[index];
}
"""
SPECS = {"out": TensorSpec.create("out", "f64", 10), "x": TensorSpec.create("x", "f32", 4)}
GOOD = (
    *(Pointer("out"), Scalar(-7), Scalar(200.0), Scalar(3), Scalar(0.5), Scalar(True)),
    Struct((Scalar(5, "s8"), Scalar(1e300, "f64"), Scalar(-9, "s16"))),
    *(PointerArray((Pointer("x"), Pointer("x", 2))), Pointer(None)),
)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    source = tmp_path_factory.mktemp("arguments") / "echo.cu"
    source.write_text(SOURCE)
    return Build(source, "echo")


def test_every_kind_of_argument_reaches_the_kernel(device, build):
    launch = Launch(build, Resident(limit=1), (1, 1, 1), GOOD)
    check_arguments(launch, compile_kernel(build, device.facts), SPECS)
    memory = Allocations(device)
    tensors = {name: memory.add_tensor(spec) for name, spec in SPECS.items()}
    upload(device, tensors["x"], np.array([1.0, 2, 3, 4]))
    run(device, launch, tensors)
    assert download(device, tensors["out"]).tolist() == [-7, 200, 3, 0.5, 1, 5, 1e300, -9, 3, 1]


@pytest.mark.parametrize(
    ("index", "argument", "cause"),
    [
        (1, Scalar(2.5), "2.5 does not fit int"),
        (1, Scalar(3000000000), "3000000000 does not fit int"),
        (1, Scalar(float("nan")), "nan does not fit int"),
        (2, Scalar(-1), "from 0 to 255"),
        (3, Scalar(1e39), "does not fit float"),
        (4, Scalar(70000), "does not fit __half"),
        (5, Scalar(2), "from 0 to 1"),
        (1, Pointer("x"), "this is a pointer"),
        (0, Scalar(1), "1 is a number"),
        (0, Pointer("x"), "x holds f32, but the parameter is double"),
        (6, Struct((Scalar(1, "s32"),)), f"it is 4 bytes, but Mixed is {struct.calcsize('bdh0d')}"),
        (7, Pointer("x"), "x is one tensor"),
        (8, PointerArray((Pointer("x"),)), "an array of pointers"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused_with_the_signature(host, build, index, argument, cause):
    launch = Launch(build, (1, 1, 1), (1, 1, 1), (*GOOD[:index], argument, *GOOD[index + 1 :]))
    with pytest.raises(ConfigError, match=rf"kernel.args\[{index}\]: .*{cause}.*echo\(double\*, int,"):
        check_arguments(launch, compile_kernel(build, host.facts), SPECS)


def test_a_missing_argument_is_refused_with_the_signature(host, build):
    with pytest.raises(ConfigError, match=r"8 are given, but the kernel takes 9.*echo\(double\*"):
        check_arguments(Launch(build, (1, 1, 1), (1, 1, 1), GOOD[:-1]), compile_kernel(build, host.facts), SPECS)
