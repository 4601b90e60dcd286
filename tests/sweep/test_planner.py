from pipeline.config.request import load_request
from pipeline.errors import Status
from pipeline.results.record import Outcome
from pipeline.sweep.ledger import entry_of
from pipeline.sweep.planner import plan_point
from pipeline.sweep.space import dimensions_of, points_of


def test_a_variant_that_cannot_be_planned_has_the_same_problem_as_its_rivals():
    words = ["device=host", "device.arch=sm_80", "kernel=gemm_simt,gemm_hopper", "tensors.C.dtype=Float32"]
    request = load_request(None, words, True)
    runs, refused = (plan_point(request, point, []) for point in points_of(dimensions_of(request)))
    assert refused.plan.status == "not_supported"
    assert (refused.columns["tensors.D.dtype"], refused.columns["kernel.choice"]) == ("f32", "gemm_hopper")
    assert entry_of(refused, refused.plan).problem == entry_of(runs, Outcome(Status.PASSED)).problem
    assert refused.record(refused.plan).swept == ("kernel.choice",)
