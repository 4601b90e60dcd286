import pytest


@pytest.fixture
def passes_on_hopper(device, run_on):
    """Asserts that an untimed case passes with no warning."""
    if not device.facts.has_wgmma:
        pytest.skip("needs a Hopper GPU")

    def check(*overrides):
        outcome = run_on(device, *overrides, "timing=none")
        assert outcome.status == "passed", f"{' '.join(overrides)}: {outcome.message}"
        assert not outcome.warnings

    return check
