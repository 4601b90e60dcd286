import threading

import pytest

from pipeline.sweep.gpu_lock import GpuLock


@pytest.mark.parametrize(
    ("first_alone", "second_alone", "overlaps"),
    [(True, True, False), (True, False, False), (False, True, False), (False, False, True)],
)
def test_only_untimed_cases_share_a_gpu(tmp_path, monkeypatch, first_alone, second_alone, overlaps):
    monkeypatch.setenv("KERNELBED_LOCKS", str(tmp_path))
    entered = threading.Event()

    def second():
        with GpuLock("card").held(second_alone):
            entered.set()

    with GpuLock("card").held(first_alone):
        threading.Thread(target=second, daemon=True).start()
        assert entered.wait(30 if overlaps else 0.2) == overlaps
    assert entered.wait(30)
