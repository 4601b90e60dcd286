"""A PyTorch reference evaluated with its own steps rounded, as rounding.py does for NumPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.verify.rounding import GOLDEN, PERIODIC, SATURATING, Rounding

_PRODUCTS = frozenset({"mm", "bmm", "addmm", "baddbmm", "mv", "dot", "convolution"})
_FUSED = frozenset({"_softmax", "_log_softmax", "native_layer_norm", "cumsum", "sum", "mean"})
_SATURATING = SATURATING | {"gelu", "silu", "sigmoid"}


@contextmanager
def rounding_in_torch(rounding: Rounding) -> Iterator[None]:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils._python_dispatch import TorchDispatchMode

    def moved(values: Any, error: float) -> Any:
        mixed = values.abs().double().view(torch.int64) + (rounding.trial // 2 + 1)
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * (int(GOLDEN) - 2**64)
        share = mixed.double() / 2.0**64
        return (values * (1 + (-1) ** rounding.trial * error * (share + share.sign() / 2))).to(values.dtype)

    def operand(value: Any, step: str, is_divisor: bool) -> Any:
        if not isinstance(value, torch.Tensor) or value.dtype not in (torch.float64, torch.float32):
            return rounding.of(value, step) if isinstance(value, float) else value
        for known, dtype in rounding.stored:
            if torch.equal(known.flatten(), value.flatten().to(known)):
                return value.to(getattr(torch, dtype.numpy.name)).to(value.dtype)
        # PyTorch makes f32 of indices, so that is rounded already, unless it has bits to spare.
        holder, error = torch.float32 if value.dtype == torch.float64 else torch.float16, rounding.error
        if step in _PRODUCTS and (narrow := rounding.tensor_core_type):
            holder, error = getattr(torch, narrow.numpy.name), 2.0**-narrow.precision
        changed = moved(value, error)
        is_exact = value.frexp().mantissa.abs() == 0.5 if is_divisor else value.to(holder) == value
        return changed if step in PERIODIC else torch.where(is_exact, value, changed)

    class Rounds(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            step, changes_first = op.overloadpacket.__name__, op.overloadpacket.__name__.endswith("_")
            if step != "clone" and (torch.Tag.pointwise in op.tags or step in _PRODUCTS | _FUSED):
                changed = [operand(each, step, at == 1 and step in ("div", "div_")) for at, each in enumerate(args)]
                args = [*args[:changes_first], *changed[changes_first:]]
            result = op(*args, **kwargs or {})
            is_rough = step in _SATURATING and rounding.function_error and result.is_floating_point()
            return moved(result, rounding.function_error) if is_rough else result

    with sdpa_kernel(SDPBackend.MATH), Rounds():  # a fused attention would hide its products
        yield
