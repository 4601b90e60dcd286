import sys

import pytest

import pipeline.verify.computed  # noqa: F401


@pytest.fixture
def small_is_large(monkeypatch):
    """Takes the paths for large tensors from 2,000 elements on."""
    for name, module in list(sys.modules.items()):
        for constant, value in (("LARGE", 2000), ("PIECE", 700)):
            if name.startswith("pipeline.verify.") and hasattr(module, constant):
                monkeypatch.setattr(module, constant, value)
    monkeypatch.setattr("pipeline.verify.windows.SAMPLE", 256)
