import numpy as np
import pytest
import torch

import kernelbed


def by_torch(x, w, bias=None, pad=0, **options):
    x, w = (torch.from_numpy(each).permute(0, 3, 1, 2) for each in (x, w))
    bias = None if bias is None else torch.from_numpy(bias)
    return torch.conv2d(x, w, bias, padding=pad, **options).permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize("options", [{"pad": 1}, {"stride": (2, 1), "dilation": 2, "pad": [0, 2], "groups": 4}])
def test_it_agrees_with_pytorch(on_device, whole, options):
    x, w, bias = whole(2, 9, 7, 8), whole(12, 3, 3, 8 // options.get("groups", 1)), whole(12)
    y = on_device(kernelbed.conv2d, x, w, bias=bias, activation="relu", **options)
    assert np.array_equal(y, by_torch(x, w, bias, **options).clip(0))


def test_channels_first_memory_needs_no_copy(on_device, whole):
    x, w = whole(1, 8, 6, 6).transpose(0, 2, 3, 1), whole(4, 8, 1, 1).transpose(0, 2, 3, 1)
    assert np.array_equal(on_device(kernelbed.conv2d, x, w), by_torch(x, w))


@pytest.mark.parametrize(
    ("w", "options", "message"),
    [
        ((4, 8, 3, 3), {}, "w: .*Channels come last"),
        ((4, 3, 8), {}, "w: its shape"),
        ((4, 7, 7, 8), {}, "r: the filter must fit"),
        ((4, 3, 3, 8), {"stride": 0}, "stride: it must be 1 or more"),
        ((4, 3, 3, 8), {"pad": (1, 1, 1)}, "pad: give one number, or two"),
        ((4, 3, 3, 8), {"bias": np.ones(3, np.float32)}, "bias: its shape"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(whole, w, options, message):
    with pytest.raises(kernelbed.KernelbedError, match=f"^{message}"):
        kernelbed.conv2d(whole(1, 6, 6, 8), whole(*w), **options)


def test_torch_compile_traces_it_whole(whole):
    x, w = whole(1, 8, 8, 8), whole(4, 3, 3, 8)
    layer = torch.compile(lambda x, w: kernelbed.conv2d(x, w, pad=1, stride=2) * 2, backend="aot_eager", fullgraph=True)
    assert np.array_equal(layer(torch.from_numpy(x), torch.from_numpy(w)), 2 * by_torch(x, w, pad=1, stride=2))
