"""The GPU is the oracle: each form of an instruction gives on the host what record.py recorded of it."""

import pytest

from pipeline.errors import DeviceError

from .probe import FAULT, Family
from .record import FAMILIES, ask_gpu, probes_of, recorded, summaries


def differing(family, results):
    found, record = summaries(family, results), recorded(family)
    return [probe.name for probe in probes_of(family) if not probe.agrees(found[probe.name], record[probe.name])]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_host_gives_the_recorded_answers(host, family, tmp_path):
    kernel = Family(probes_of(family), host, tmp_path)

    def attempt(probe):
        if recorded(family)[probe.name] != FAULT:
            return kernel.run(probe)
        with pytest.raises(DeviceError):
            kernel.run(probe)
        return None

    assert differing(family, [attempt(probe) for probe in probes_of(family)]) == []


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
def test_a_hopper_gpu_gives_the_recorded_answers(gpu, family):
    if not gpu.facts.has_wgmma:
        pytest.skip("the record is of a Hopper GPU")
    assert differing(family, ask_gpu(family)) == []


@pytest.mark.parametrize("family", FAMILIES)
def test_the_record_has_one_answer_for_each_probe(family):
    assert list(recorded(family)) == [probe.name for probe in probes_of(family)]
