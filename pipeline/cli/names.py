"""Type and layout names, which the config's schema leaves to the tensor tables."""

from pipeline.config.request import Request


def check_swept_names(request: Request) -> None:
    """A misspelt name stops a sweep before it starts, where planning would meet it only at its own case."""
    if not request.axes:
        return
    from pipeline.tensor.dtypes import dtype
    from pipeline.tensor.layout import make_layout

    for case in request.probes():
        config = case.config
        if config.kernel.builtin and config.problem.get("accumulator") is not None:
            dtype(str(config.problem["accumulator"]), "problem.accumulator")
        for name, tensor in config.tensors.items():
            if tensor.dtype is not None:
                dtype(tensor.dtype, f"tensors.{name}.dtype")
            if (layout := (tensor.layout or "").lower()) not in (
                "",
                "strided",
                "nhwc",
                "nchw",
            ):  # the rest fit a matrix
                make_layout(layout, (1, 1), None, f"tensors.{name}")
