"""The overrides of convolution tests."""

from pipeline.config.request import load_request
from pipeline.operations.plan import plan_case

DIRECTIONS = ("fprop", "dgrad", "wgrad")


def words(shape, direction="fprop", settings="", kernel="conv2d", **tunables):
    """`shape` is n, h, w, c, k, r, s. A setting with no dot in its key, but for `tensors`, is one of `problem`."""
    return [
        f"kernel={kernel}",
        *(f"problem.{name}={size}" for name, size in zip("nhwckrs", shape, strict=True)),
        f"problem.direction={direction}",
        *(word if word.startswith(("tensors", "verify", "init")) else f"problem.{word}" for word in settings.split()),
        *(f"kernel.params.{name}={value}" for name, value in tunables.items()),
    ]


def planned(overrides, facts):
    return plan_case(load_request(None, overrides).base, facts)
