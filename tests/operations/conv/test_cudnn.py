"""cuDNN as a subject, a baseline and a reference."""

import json
import sys

import pytest

from pipeline.errors import ConfigError, NotInstalled, NotSupported
from pipeline.operations.conv import cudnn

from ..gemm.cases import H100
from .cases import DIRECTIONS, planned, words

SHAPE, WINDOW = (4, 18, 14, 64, 32, 3, 2), "pad=[2,1] stride=[2,1]"
RACED = ("timing.samples=3", "verify.thorough=none")


@pytest.fixture
def installed():
    try:
        cudnn.Cudnn(problem=None).describe()
    except NotInstalled as absence:
        pytest.skip(str(absence))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("direction", "settings"),
    [
        *((way, "") for way in DIRECTIONS),
        ("fprop", "with_bias=true activation=relu"),
        ("wgrad", "beta=2"),
        ("dgrad", "groups=2 tensors=f32"),
    ],
)
def test_cudnn_is_verified_and_raced(installed, run_on, gpu, direction, settings):
    outcome = run_on(gpu, *words(SHAPE, direction, f"{WINDOW} {settings}"), *RACED)
    assert outcome.status == "passed", outcome.message
    assert outcome.metrics["baselines.cudnn.status"] == "passed", outcome.timing["baselines.cudnn"]
    assert outcome.metrics["baselines.cudnn.ratio"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_cudnn_is_a_reference(installed, run_on, gpu, direction):
    outcome = run_on(gpu, *words(SHAPE, direction, WINDOW), "verify=cudnn", "verify.thorough=none", "timing=none")
    assert (outcome.status, outcome.warnings) == ("passed", []), outcome.message


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_graph_has_the_tensors_as_they_lie(installed, direction):
    problem = planned(words(SHAPE, direction, f"{WINDOW} tensors.X.layout=nchw"), H100).operation.problem
    tensors = json.loads(repr(cudnn.build_graph(problem, handle=0)))["tensors"].values()
    assert sorted((each["dim"], each["stride"]) for each in tensors) == [
        ([4, 32, 10, 15], [4800, 1, 480, 32]),
        ([4, 64, 18, 14], [16128, 252, 14, 1]),
        ([32, 64, 3, 2], [384, 1, 128, 64]),
    ]


def test_on_the_host_the_case_goes_on_without_it(run_on, host):
    asked = "baselines.cudnn.builtin=cudnn", "verify.references=[host,cudnn]"
    outcome = run_on(host, *words((1, 4, 4, 4, 4, 1, 1)), *RACED, *asked)
    assert (outcome.status, outcome.metrics["baselines.cudnn.status"]) == ("passed", "not_supported")
    assert [warning.endswith("cuDNN needs a GPU") for warning in outcome.warnings] == [True, True]


@pytest.mark.parametrize(
    ("settings", "output", "computes"),
    [("with_bias=true activation=gelu", "Y", ""), ("activation=silu", "Y_plain", "the plain convolution only")],
)
def test_a_gpu_races_as_much_of_the_problem_as_cudnn_has(settings, output, computes):
    (baseline,) = planned(words(SHAPE, settings=settings), H100).baselines
    assert (baseline.subject.name, baseline.subject.problem.output.name, baseline.computes) == (
        "cudnn",
        output,
        computes,
    )
    assert cudnn.obstacle(baseline.subject.problem, H100) is None
    assert not planned([*words(SHAPE, settings=settings), "timing.baseline=false"], H100).baselines


def test_its_absence_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cudnn", None)
    with pytest.raises(NotInstalled, match=r"pip install .*cudnn\]"):
        cudnn._frontend.__wrapped__()


@pytest.mark.parametrize(("settings", "reason"), [("beta=1", "no alpha, beta or silu"), ("tensors=s8", "and not s8")])
def test_what_it_is_not_given_is_refused(settings, reason):
    with pytest.raises(NotSupported, match=reason):
        planned(words(SHAPE, settings=settings, kernel="cudnn"), H100)


def test_it_has_no_tunables():
    with pytest.raises(ConfigError, match="cudnn has no tunables"):
        planned(words(SHAPE, kernel="cudnn", tile_m=64), H100)
