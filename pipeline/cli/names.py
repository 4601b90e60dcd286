"""Type and layout names, which the config's schema leaves to the tensor tables."""

from pipeline.config.operations import TypeName, operations_by_builtin
from pipeline.config.request import Request


def check_swept_names(request: Request) -> None:
    """A misspelt name stops a sweep before it starts, where planning would meet it only at its own case."""
    if not request.axes:
        return
    from pipeline.tensor.dtypes import dtype
    from pipeline.tensor.layout import make_layout

    for case in request.probes():
        config = case.config
        if keys := operations_by_builtin().get(config.kernel.builtin or ""):
            for name, value in config.problem.items():
                if keys.problem[name] is TypeName and value is not None:
                    dtype(str(value), f"problem.{name}")
        for name, tensor in config.tensors.items():
            if tensor.dtype is not None:
                dtype(tensor.dtype, f"tensors.{name}.dtype")
            # The rest fit a matrix.
            if (layout := (tensor.layout or "").lower()) not in ("", "strided", "nhwc", "nchw"):
                make_layout(layout, (1, 1), None, f"tensors.{name}")
