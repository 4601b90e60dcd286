from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import ConfigError
from pipeline.tensor import files
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.fill import Fill
from pipeline.tensor.recipe import make_recipe
from pipeline.tensor.values import values
from pipeline.tensor_ops.fill import fill
from pipeline.tensor_ops.guards import poison, trespass
from pipeline.tensor_ops.transfer import download

# Each type is a build, so the host takes one type for each way that the kernel treats them.
HOST_TYPES = {"b1", "s4", "bool", "u8", "s32", "u64", "e2m1", "e4m3", "e8m0", "bf16", "tf32", "f32", "cf32", "cf64"}
FILLS = [
    Fill("uniform"),
    Fill("uniform", min=0, max=0.7),
    Fill("uniform", min=-30, max=50, scale=2, density=0.5),
    Fill("normal"),
    Fill("normal", mean=3.3, stddev=700.1),
    Fill("normal", stddev=1e-40),
    Fill("normal", scale=1),
    Fill("integers", density=0.3),
    Fill("integers", min=-(2**64), max=2**64),
    Fill("sequential", start=-5, delta=3),
    Fill("sequential", start=0.1, delta=0.37),
    Fill("identity"),
    Fill("constant", value=-1.3),
]


@pytest.mark.parametrize(
    ("device_kind", "name"),
    [("host", name) for name in sorted(HOST_TYPES)]
    + [pytest.param("cuda", name, marks=pytest.mark.gpu) for name in DTYPES],
    scope="session",
)
@settings(max_examples=15)
@given(data=st.data(), seed=st.integers(0, 2**64))
def test_the_kernel_writes_the_bits_that_numpy_gives_and_nothing_else(device, new_tensor, specs, name, data, seed):
    ref = new_tensor(data.draw(specs(name)))
    spec = ref.spec
    for each in FILLS + [Fill("sparse_meta")] * (spec.dtype.is_integer and spec.dtype.precision >= 3):
        seeded = replace(each, seed=seed)
        poison(device, ref)
        fill(device, ref, seeded)
        assert download(device, ref).tobytes() == values(make_recipe(spec, seeded), spec.dtype, 0, spec.size).tobytes()
        assert trespass(device, ref) is None


@pytest.mark.parametrize("name", ["f32", "bf16", "s4", "cf64"])
@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_providers_and_layouts_agree_on_a_tensor_of_many_chunks(device, new_tensor, name, kind):
    by_rows, by_columns = (new_tensor("x", name, (301, 499), layout) for layout in ("row_major", "column_major"))
    fill(device, by_rows, Fill(kind))
    fill(device, by_columns, Fill(kind, provider="host"))
    assert download(device, by_rows).tobytes() == download(device, by_columns).tobytes()


@pytest.mark.parametrize("provider", ["device", "host"])
@pytest.mark.parametrize(
    ("stride", "expected"),
    [((0, 1), [[0, 1, 2], [0, 1, 2]]), ((1, 0), [[0, 0, 0], [3, 3, 3]]), ((1, 1), [[0, 1, 2], [1, 2, 5]])],
)
def test_overlapping_elements_take_the_value_of_the_first(device, new_tensor, provider, stride, expected):
    ref = new_tensor("x", "f32", (2, 3), "strided", stride)
    fill(device, ref, Fill("sequential", provider=provider))
    assert download(device, ref).tolist() == expected


@pytest.fixture
def filled(device, new_tensor):
    def from_outside(kind, path, name=None, dtype="s4", extent=(2, 3), tensor="A", **options):
        ref = new_tensor(tensor, dtype, extent, "column_major")
        fill(device, ref, Fill(kind, path=path, name=name, **options))
        return download(device, ref).tolist()

    return from_outside


@pytest.mark.parametrize("chunk", [2, 4, 100])
def test_a_file_is_converted_whatever_its_order_and_byte_order(filled, tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(files, "CHUNK_ELEMENTS", chunk)
    data = np.array([[0.5, 1.5, -20], [3, 4, 99]], ">f8", order="F")
    np.save(tmp_path / "a.npy", data)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/a"] = data
    for path, name in (("a.npy", None), ("a.h5", "group/a"), ("a.h5", None)):
        assert filled("file", tmp_path / path, name) == [[0, 2, -8], [3, 4, 7]]


@pytest.mark.parametrize(
    ("path", "name", "message"),
    [
        ("turned.npy", None, r"shape \[3, 2\], and the tensor's shape is \[2, 3\]"),
        ("missing.npy", None, "No such file"),
        ("missing.h5", None, "No such file"),
        ("cut.npy", None, "not a whole .npy file"),
        ("pickled.npy", None, "not a whole .npy file of numbers"),
        ("text.npy", None, "not numbers"),
        ("complex.npy", None, "complex"),
        ("table.csv", None, "neither a .npy file nor an HDF5 file"),
        ("two.h5", None, "has 2 datasets"),
        ("two.h5", "weight", "Did you mean weights"),
    ],
)
def test_a_bad_file_is_refused_by_tensor_and_cause(filled, tmp_path, path, name, message):
    np.save(tmp_path / "turned.npy", np.zeros((3, 2)))
    for stem, value in (("pickled", None), ("text", "a"), ("complex", 1j)):
        np.save(tmp_path / f"{stem}.npy", np.full((2, 3), value))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "complex.npy").read_bytes()[:-8])
    (tmp_path / "table.csv").write_text("1,2,3\n4,5,6\n")
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["weights"] = file["bias"] = np.zeros((2, 3))
    with pytest.raises(ConfigError, match=rf"tensors\.A\.init: .*{message}"):
        filled("file", tmp_path / path, name)


@pytest.fixture
def functions(tmp_path):
    path = tmp_path / "data.py"
    path.write_text(
        "import numpy as np\n"
        "def offsets(shape, dtype, per_row, first=0): return first + per_row * np.arange(shape[0], dtype=dtype)\n"
        "def shuffled(rng, shape): return rng.permutation(shape[0])\n"
        "def broken(): return 1 / 0\n"
        "def silent(): pass\n"
        "def short(): return [1, 2]\n"
        "def unknown(shap): return 0\n"
    )
    return path


def test_a_function_gets_what_it_asks_for_by_name(filled, functions):
    assert filled("function", functions, "offsets", "s32", 3, arguments=(("per_row", 7), ("n", 1))) == [0, 7, 14]


def test_a_functions_generator_follows_the_seed_and_the_tensor(filled, functions):
    first, again, *others = (
        filled("function", functions, "shuffled", "s32", 50, tensor, seed=seed)
        for tensor, seed in (("A", 1), ("A", 1), ("B", 1), ("A", 2))
    )
    assert first == again and first not in others


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("broken", "data.py, line 4: ZeroDivisionError"),
        ("silent", "returned nothing"),
        ("short", r"shape \[2\]\. Return .* \[2, 3\]"),
        ("unknown", "parameter 'shap'.* Did you mean shape"),
        ("offset", "no function 'offset'. Did you mean offsets"),
    ],
)
def test_a_bad_function_is_refused_by_tensor_and_cause(filled, functions, name, message):
    with pytest.raises(ConfigError, match=rf"tensors\.A\.init: .*{message}"):
        filled("function", functions, name)
