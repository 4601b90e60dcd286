import pytest

from pipeline.device.launch import Resident
from pipeline.errors import ConfigError, InvalidProblem, NotSupported


def launches(plan, params=(), **kernel):
    changes = {f"kernel.{key}": value for key, value in {"defines": None, **kernel}.items()}
    return plan("map.yaml", changes | {f"+kernel.params.{name}": params[name] for name in params}).subject.launches


def several(*entries):
    listed = [{"grid": 1, "block": 1, **entry} for entry in entries]
    return {"entry": None, "grid": None, "block": None, "args": [], "launches": listed}


def test_a_param_in_the_entry_is_a_template_argument_and_the_rest_are_macros(plan):
    params = {"BM": 64, "T": "__half", "FAST": True, "BN": "BM / 2", "LOUD": False, "UNSET": None}
    (launch,) = launches(plan, entry="ns::f<BM, ns::BM, T, FAST, n>", params=params)
    assert launch.build.entry == "ns::f<64, ns::BM, __half, true, 50000>"
    assert dict(launch.build.defines) == {"how": "0", "BN": "32", "LOUD": "0"}


def test_a_param_can_choose_the_entry(plan):
    planned = plan("map.yaml", {"kernel.entry": "variant<how>", "+kernel.params.variant": "tiled"}).subject
    assert (planned.name, planned.launches[0].build.entry) == ("tiled", "tiled<0>")


@pytest.mark.parametrize(
    ("defines", "macros"),
    [
        (["n"], {"n": "50000"}),
        (
            {"N": "2 * n", "T": "float", "ON": None, "EPS": "1e-5f"},
            {"N": "100000", "T": "float", "ON": "1", "EPS": "1e-5f"},
        ),
    ],
)
def test_defines_lists_the_macros_itself(plan, defines, macros):
    assert dict(launches(plan, defines=defines)[0].build.defines) == macros


def test_a_template_argument_of_one_launch_is_no_macro_for_another_in_the_same_file(plan):
    planned = launches(
        plan,
        **several(
            {"entry": "f<how>"}, {"entry": "g", "defines": {"LAST": 1}}, {"entry": "h", "source": "arguments.cu"}
        ),
    )
    assert [launch.build.defines for launch in planned] == [(), (("LAST", "1"),), (("how", "0"),)]


@pytest.mark.parametrize(
    ("grid", "planned"),
    [
        (["ceil_div(n", "256)", 2], (196, 2, 1)),
        ("warp_size * capability", (2880, 1, 1)),
        ("resident", Resident()),
        ("resident(2, ceil_div(n, 256))", Resident(2, 196)),
    ],
)
def test_a_grid_is_sizes_or_the_device_s_occupancy(plan, grid, planned):
    assert launches(plan, grid=grid)[0].grid == planned


@pytest.mark.parametrize(
    "kernel",
    [{"block": [64, 32]}, {"block": [1, 1, 128]}, {"grid": [1, 65536]}, {"grid": 2**31}, {"shared_memory": 2**18}],
)
def test_a_launch_past_the_device_s_limits_is_not_supported(plan, kernel):
    with pytest.raises(NotSupported, match=f"^kernel.{next(iter(kernel))}: "):
        launches(plan, **kernel)


def test_a_cluster_must_divide_the_grid(plan):
    with pytest.raises(InvalidProblem, match="not a multiple of the cluster"):
        launches(plan, cluster=3)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ({"source": "absent.cu"}, r"source: there is no file"),
        ({"entry": None}, r"entry: name either"),
        ({"grid": None}, r"grid: this is missing"),
        ({"block": None}, r"block: this is missing"),
        ({"block": "n / 7"}, r"block: `n / 7`, which is 7142.857\d+, is not a whole number"),
        ({"block": 0}, r"block: .* 1 or more"),
        ({"grid": [1, 1, 1, 1]}, r"grid: this has 4 sizes"),
        ({"grid": "2 * resident"}, r"grid: .* resident\(waves\)"),
        ({"shared_memory": -4}, r"shared_memory: -4 is negative"),
        ({"params": {"n": 1}}, r"params.n: problem.n has the same name"),
        ({"defines": ["hwo"]}, r"defines: .* Did you mean how\?"),
        ({"include_dirs": ["absent"]}, r"include_dirs: there is no folder"),
        ({"launches": [{"entry": "f"}]}, r"entry: with kernel.launches"),
        (several({"entry": "f"}, {"entry": "g", "args": ["z"]}), r"launches\[1\].args\[0\]: `z`: there is no `z`"),
        ({"args": ["x + n + 1"]}, r"args\[0\]: element 50001 is outside x"),
        ({"args": [["x", "w"]]}, r"args\[0\]: a list can mean two things"),
        ({"args": [{"struct": ["n"]}]}, r"args\[0\].struct\[0\]: .* \{s32: n\}"),
        ({"args": [{"pointers": ["n"]}]}, r"args\[0\].pointers\[0\]: `n` is not a pointer"),
        ({"args": [{"strcut": ["x"]}]}, r"args\[0\].strcut: .* Did you mean struct\?"),
        ({"args": [{"tensor_map": "x"}]}, r"args\[0\].box: this is missing"),
        ({"args": [{"tensor_map": "x", "box": [8, 8]}]}, r"args\[0\].box: the map has 1 axes"),
        ({"args": [{"tensor_map": "x", "box": 8, "swizzle": 16}]}, r"args\[0\].swizzle: TMA has no 16"),
        ({"constants": {"scale": 1.5}}, r"constants.scale: .* \{f32: 1.5\}"),
        ({"entry": None, "for_each": {"functor": "F", "over": "z"}}, r"for_each.over: there is no tensor `z`"),
    ],
)
def test_a_mistake_names_its_key_and_cause(plan, kernel, message):
    with pytest.raises(ConfigError, match=f"^kernel.{message}"):
        launches(plan, **kernel)


def test_structs_pointer_arrays_offsets_null_refs_and_constants_reach_the_kernel(run):
    outcome = run("arguments.yaml")
    assert outcome.status == "passed", outcome.message


def test_a_kernel_gets_more_than_48_kib_of_shared_memory_and_a_shape_from_its_occupancy(run):
    outcome = run("reverse.yaml")
    assert outcome.status == "passed", outcome.message


@pytest.mark.gpu
@pytest.mark.parametrize("device_kind", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    ("kernel", "expect"),
    [
        ({"entry": "tma_by_value"}, "x"),
        ({"entry": "tma_by_pointer"}, "x"),
        (
            {
                "args": [
                    {"tensor_map": "x", "box": [32, 8], "extent": [60, 32], "stride_bytes": ["4 * columns"]},
                    "y",
                    64,
                ]
            },
            "x * (arange(64) < 60)",
        ),
        ({"entry": "swap_in_cluster", "grid": 32, "block": 64, "cluster": 2, "args": ["x", "y"]}, "x[arange(32) ^ 1]"),
        (
            {"entry": "reverse_in_grid", "grid": "resident", "cooperative": True, "args": ["x", "staged", "y", 2048]},
            "x[::-1, ::-1]",
        ),
    ],
)
def test_tensor_maps_clusters_and_cooperative_launches_work_from_yaml(run, device, kernel, expect):
    if not device.facts.has_tma:
        pytest.skip("needs TMA and clusters")
    outcome = run("hopper.yaml", {"verify.expect.y": expect} | {f"kernel.{key}": each for key, each in kernel.items()})
    assert outcome.status == "passed", outcome.message
