"""Right and wrong kernels that are no GEMMs, with every check left at its default.

The bugs are of kinds that public projects have fixed. Whether a form is right or wrong is model-labelled, by its name.
"""

from pathlib import Path

import pytest

from pipeline.config.request import load_request

EXPERIMENTS = sorted((Path(__file__).parent / "kernels").glob("*.yaml"))
FORMS = [(file, form) for file in EXPERIMENTS for form in load_request(file, multirun=True).axes[0].values]


def forms(kind):
    return [pytest.param(file, form, id=f"{file.stem}-{form}") for file, form in FORMS if form.startswith(kind)]


@pytest.fixture
def outcome(device, run_on, file, form):
    return run_on(device, f"kernel.params.FORM={form}", "timing=none", file=file)


def test_every_form_is_right_or_wrong_and_is_in_its_source():
    assert len(forms("right")) + len(forms("wrong")) == len(FORMS)
    for file, form in FORMS:
        assert form == "right" or f"IS({form})" in file.with_suffix(".cu").read_text()


@pytest.mark.parametrize(("file", "form"), forms("wrong"))
def test_a_wrong_kernel_is_caught_or_warned_of(outcome):
    is_warned = any(warning.startswith(("fragile", "race")) for warning in outcome.warnings)
    assert outcome.status == "incorrect" or (outcome.status == "passed" and is_warned), outcome.message


@pytest.mark.parametrize(("file", "form"), forms("right"))
def test_a_right_kernel_passes_with_no_warning(outcome):
    assert outcome.status == "passed", outcome.message
    assert not outcome.warnings
