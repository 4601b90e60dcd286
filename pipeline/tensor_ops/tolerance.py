"""How far a computed element may lie from the expected one."""

from dataclasses import dataclass

from pipeline.tensor.ref import TensorRef


@dataclass(frozen=True)
class Tolerance:
    """The allowance is `atol + rtol * |expected| + slack[element]`.

    Where the expected tensor has the computed one's type, an element passes within the allowance. Where it is wider,
    an element passes between round(expected - allowance) and round(expected + allowance), which allows one correct
    rounding and no more. Each part of a complex number is judged on its own. NaN matches only NaN.
    """

    atol: float = 0
    rtol: float = 0
    slack: TensorRef | None = None  # f32, of the tensor's shape, laid out like the expected tensor
