import pickle
import re

import pytest
import yaml

from pipeline.config import groups
from pipeline.config.request import dump, load_request, request_from_tree
from pipeline.config.typed import all_keys
from pipeline.errors import ConfigError
from pipeline.resources import CONF

OWN_KERNEL = """
problem: {size: 100, a: 2.5}
tensors:
  x: {dtype: f32, extent: [size], init: {kind: normal, mean: 1}}
kernel: {source: scale.cu, entry: scale, params: {BLOCK: 64}, block: BLOCK, grid: [ceil_div(size, BLOCK), 1]}
timing: {mode: sustained, bytes: 8 * size}
init: uniform
"""
SWEPT = """
hydra:
  sweeper:
    params:
      problem.m: 8,16
      problem.k: [32, 64, 96]
      init.kind: uniform,identity
"""


def axes(request):
    return {axis.key: list(axis.values) for axis in request.axes}


def test_the_default_job_is_a_bf16_gemm():
    config = load_request(None).base
    assert [config.problem[name] for name in "mnk"] == [512, 512, 512]
    assert [(tensor.dtype, tensor.layout) for tensor in config.tensors.values()] == [
        ("bf16", "row_major"),
        ("bf16", "column_major"),
        ("bf16", "row_major"),
    ]
    assert (config.kernel.builtin, config.init.kind, config.device.kind) == ("gemm", "auto", "auto")


def test_every_shipped_option_sets_only_its_own_section_and_is_valid():
    gemm, conv = (load_request(None, words).resolve({}).tree for words in ([], ["kernel=conv2d"]))
    for file in CONF.glob("*/*.yaml"):
        if (group := file.parent.name) != "experiment":
            assert "@package" not in file.read_text()
            request = request_from_tree(conv if file.stem.startswith(("conv2d", "cudnn")) else gemm, CONF)
            request.resolve({group: yaml.safe_load(file.read_text())})


def test_keys_that_no_file_holds_are_set_without_a_plus():
    words = ["tensors.D.dtype=f32", "tensors.A.init={kind: file, path: a.npy}", "tensors.B.init.kind=identity"]
    config = load_request(None, [*words, "kernel.params.stages=4.0", "timing.warmup=1e1", "problem.m=2**5"]).base
    assert config.tensors["D"].dtype == "f32"
    assert (config.tensors["A"].init.path, config.tensors["B"].init.kind) == ("a.npy", "identity")
    assert repr((config.kernel.params, config.timing.warmup, config.problem["m"])) == "({'stages': 4}, 10, 32)"


@pytest.mark.parametrize("spelling", ["4096", "4096.0", "4_096", "4.096e3", "0x1000", "'4096'", "+4096"])
def test_a_size_is_the_same_however_it_is_spelt(spelling):
    assert repr(load_request(None, [f"problem.m={spelling}"]).base.problem["m"]) == "4096"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("problme.m=3", "problme: no such key. Did you mean problem?"),
        ("m=3", "Did you mean problem.m?"),
        ("warmup=3", "Did you mean timing.warmup?"),
        ("problem.alfa=3", "Did you mean alpha?"),
        ("problem.M=3", "Did you mean m?"),
        ("problem.m=2.5", "problem.m: 2.5 is not a whole number"),
        ("problem.m=abc", "problem.m: 'abc' is not a whole number"),
        ("problem.m=-1", "problem.m: -1 is not a size"),
        ("problem.m=true", "problem.m: true is not a whole number"),
        ("problem.m=0100", "problem.m: 0100 is not a number"),
        ("problem.alpha=nan", "problem.alpha: nan is not a finite number"),
        ("tensors.a.dtype=f16", "Did you mean A?"),
        ("tensors.A.dtpye=f16", "Did you mean tensors.A.dtype?"),
        ("tensors.A.init.kind=unifrom", "Did you mean uniform?"),
        ("timing.mode=wram", "Did you mean warm?"),
        ("timing.samples=0", "timing.samples: 0 is out of range"),
        ("verify.enabled=maybe", "is not true or false"),
        ("verify.gemm={a: A}", "verify.gemm.b: missing"),
        ("device=hots", "Did you mean host?"),
        ("kernel=gemm_smit", "Did you mean gemm_simt?"),
        ("kernel.block=64", "does not apply to the built-in"),
        ("stages.9._target_=a.b", "not a position in this list of 5"),
        ("~problem.m", "problem.m: missing"),
        ("~problem.mm", "no such key to remove"),
        ("problem.m=1,2", "Add -m"),
        ("-m timing.mode=cold,wram", "Did you mean warm?"),
        ("-m init=normal,unifrom", "Did you mean uniform?"),
        ("-m problem.m=range(1,4,0.5)", "1.5 is not a whole number"),
        ("-m problem.m=range(4,1)", "holds no values"),
        ("-m problem.m=range(1,4,0)", "a step other than 0"),
        ("-m problem.m=range(1,1e30)", "past the limit"),
        ("-m problem.m=shuffle(range(1,1000000000))", "limit of 1,000,000 to shuffle"),
        ("-m problem.m=range(1,", "cannot read"),
        ("-m kernel.name=a<1>,b<2>", "Put quotes around each value"),
        ("problem.m=" + "[" * 5000, "limit of 20 levels"),
        ("hydra.run.dir=here", "hydra.run.dir: not supported"),
        ("hydra/launcher=joblib", "Use sweep.launcher"),
        ("-m +hydra/launcher=joblib,ray", "Use sweep.launcher"),
        ("hydra.launcher.partition=gpu", "Use sweep.launcher"),
        ("hydra/sweeper=optuna", "Use sweep.search"),
        ("hydra/output=mine", "Use output.path"),
        ("init@tensors.A.init=normal", "@package is not supported"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_override_names_the_key_and_the_way_out(words, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_request(None, words.removeprefix("-m ").split("\n"), multirun=words.startswith("-m "))


def test_sweeps_follow_hydras_grammar():
    words = ["problem.m=range(8,33,8)", "problem.alpha=range(0,0.3,0.1)", "timing=glob(*m*)", "seed=sort(3,1)"]
    request = load_request(None, [*words, "tensors.A.init={kind: identity},{kind: uniform}"], multirun=True)
    assert axes(request) == {
        "problem.m": [8, 16, 24, 32],
        "problem.alpha": [0, 0.1, 0.2],
        "timing": ["warm"],
        "seed": [1, 3],
        "tensors.A.init": [{"kind": "identity"}, {"kind": "uniform"}],
    }
    assert [axis.key for axis in request.axes if axis.is_group] == ["timing"]


def test_a_huge_range_is_not_listed():
    words = ["problem.m=range(1,1000000000000001)", "problem.alpha=range(0,1e12,0.5)", "seed=int(interval(1,9))"]
    sizes, scales, seeds = load_request(None, words, multirun=True).axes
    assert (len(sizes.values), len(scales.values), scales.values[-1]) == (10**15, 2 * 10**12, 1e12 - 0.5)
    assert repr(seeds.interval) == "(1, 9, False)"


def test_a_key_follows_a_swept_one_and_hydra_composes_once_for_each_choice_of_groups(monkeypatch):
    composed, expand = [], groups.expand
    monkeypatch.setattr(groups, "expand", lambda *arguments: composed.append(arguments) or expand(*arguments))
    request = load_request(None, ["problem.m=range(1,50)", "problem.n=${problem.m}", "init=auto,uniform"], True)
    cases = [request.resolve({"problem.m": m, "init": init}) for m in range(1, 50) for init in ("auto", "uniform")]
    assert [case.config.problem["n"] for case in cases[::2]] == list(range(1, 50))
    assert (cases[-1].unresolved["problem"]["n"], cases[-1].choices) == ("${problem.m}", {"init": "uniform"})
    assert len(composed) == 2 * 2  # each option over the root config, and alone


def test_a_request_survives_pickling():
    request = load_request(None, ["problem.alpha=range(0,1,0.5)"], multirun=True)
    assert pickle.loads(pickle.dumps(request)).resolve({"problem.alpha": 0.5}).config.problem["alpha"] == 0.5


def test_a_users_file_inherits_nothing_from_the_gemm(write):
    file = write(OWN_KERNEL)
    config = load_request(file).base
    assert (config.problem, list(config.tensors), config.kernel.builtin) == ({"size": 100, "a": 2.5}, ["x"], None)
    assert (config.folder, config.kernel.grid) == (file.parent, ["ceil_div(size, BLOCK)", 1])
    assert (config.init.kind, config.timing.mode) == ("uniform", "sustained")


def test_a_file_with_an_operation_inherits_nothing_from_the_gemm(write):
    config = load_request(write("operation: ops.py:Scale\nproblem: {size: 3}")).base
    assert (config.problem, config.tensors, config.kernel.builtin) == ({"size": 3}, {}, None)


def test_the_command_line_beats_the_file(write):
    words = ["timing=warm", "init=integers", "device=host", "problem.size=7", "tensors.x.init.mean=3"]
    config = load_request(write(OWN_KERNEL), words).base
    assert (config.timing.mode, config.init.kind, config.device.kind) == ("warm", "integers", "host")
    assert (config.problem["size"], config.tensors["x"].init.mean, config.timing.bytes) == (7, 3, "8 * size")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("problem.sise=3", "Did you mean size? To add it, write +problem.sise"),
        ("problem={sise: 3}", "Did you mean size?"),
        ("kernel.params.block=3", "Did you mean BLOCK?"),
        ("tensors.X.dtype=f16", "Did you mean x?"),
        ("problem.a='2,5'", "2,5 is not a number"),
        ("kernel=cublas", "the experiment has a kernel of its own"),
        ("experiment=saxpy", "a file is given too"),
    ],
)
def test_an_override_that_does_not_fit_a_users_file_is_refused(write, word, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_request(write(OWN_KERNEL), [word])


def test_a_users_gemm_takes_an_accumulator_without_a_plus(write):
    file = write(OWN_KERNEL + "verify: {gemm: {a: x, b: x, d: x}}")
    assert load_request(file, ["problem.accumulator=f16"]).base.problem["accumulator"] == "f16"


def test_a_plus_adds_a_name(write):
    request = load_request(write(OWN_KERNEL), ["+problem.m=3", "+kernel.params.T=1,2"], multirun=True)
    config = request.resolve({"kernel.params.T": 2}).config
    assert (config.problem["m"], config.kernel.params) == (3, {"BLOCK": 64, "T": 2})


@pytest.mark.parametrize("word", ["kernel.grid=ceil_div(size, 2)", "kernel.entry=scale<1, 2>", "kernel.name=é (1)"])
def test_text_that_hydra_would_want_quoted_is_taken_as_it_is(write, word):
    key, text = word.removeprefix("kernel.").split("=")
    assert getattr(load_request(write(OWN_KERNEL), [word]).base.kernel, key) == text


@pytest.mark.parametrize(
    "text",
    [
        "kernel: gemm_simt\ntensors: f16\nproblem: {m: 8}",
        "defaults: [_self_, {override /tensors: f16}]\nkernel: {builtin: gemm_simt}\nproblem: {m: 8}",
    ],
)
def test_a_file_with_no_kernel_of_its_own_is_a_gemm_experiment(write, text):
    config = load_request(write(text)).base
    assert (config.kernel.builtin, config.tensors["B"].dtype) == ("gemm_simt", "f16")
    assert (config.problem["m"], config.problem["n"], config.tensors["B"].layout) == (8, 512, "column_major")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "an experiment is a YAML mapping"),
        ("problem: {size: 3}", "needs a file with kernel.source"),
        ("problem.m: 3", "nest the parts"),
        ("problem: 3", "problem: 3 is not a mapping"),
        ("kernel: [a]", "is not a mapping"),
        ("hydra: {run: {dir: x}}", "hydra.run.dir: not supported"),
        ("hyrda: {mode: RUN}", "Did you mean hydra?"),
        ("defaults: [other]", "Could not load 'other'. There is no such file beside"),
        ("defaults: [{override hydra/launcher: joblib}]", "hydra/launcher: not supported"),
        ("defaults: [{override /hydra/launcher: joblib}]", "Use sweep.launcher"),
        ("defaults: [{hydra/launcher: joblib}]", "Use sweep.launcher"),
        ("defaults: [/hydra/launcher/joblib]", "Use sweep.launcher"),
        ("defaults: [{override hydra/sweeper: optuna}]", "Use sweep.search"),
        ("hydra: {launcher: {n_jobs: 2}}", "Use sweep.launcher"),
    ],
)
def test_a_bad_file_names_the_cause(write, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_request(write(text))


def test_a_files_sweep_runs_with_multirun_and_gives_way_to_the_command_line(write):
    file = write(SWEPT)
    assert (load_request(file).axes, load_request(file).skips_own_sweep) == ([], True)
    assert axes(load_request(file, ["problem.m=5", "init=normal", "seed=1,2"], multirun=True)) == {
        "problem.k": [32, 64, 96],
        "seed": [1, 2],
    }


def test_a_files_sweep_gives_way_to_a_swept_group_and_to_a_key_inside_it(write):
    file = write(SWEPT + "      tensors.A.init: [{kind: uniform, max: 1}]")
    request = load_request(file, ["init=normal,integers", "tensors.A.init.max=7"], multirun=True)
    assert (request.base.init.kind, request.base.tensors["A"].init.max) == ("normal", 7)


def test_a_file_with_its_own_kernel_takes_a_problem_from_a_group(write):
    write("rows: 5", "conf/problem/small.yaml")
    file = write(OWN_KERNEL + "defaults: [{problem: small}]")
    assert load_request(file, config_dirs=["conf"]).base.problem == {"rows": 5, "size": 100, "a": 2.5}


def test_a_config_dir_adds_options_and_experiments(write, tmp_path):
    write(SWEPT, "my conf/experiment/mine.yaml")
    write("samples: 3", "my conf/timing/quick.yaml")
    write("# @package _global_\nproblem: {n: 9}", "my conf/shape/thin.yaml")
    request = load_request(None, ["experiment=mine", "timing=quick", "shape=thin"], config_dirs=["my conf"])
    assert list(axes(request)) == ["problem.m", "problem.k", "init.kind"]
    assert (request.base.timing.samples, request.base.problem["n"]) == (3, 9)
    assert request.base.folder == tmp_path / "my conf" / "experiment"


def test_a_typed_path_starts_from_the_current_folder_and_a_written_one_from_its_file(write, tmp_path):
    file = write(OWN_KERNEL + "output: {path: out.h5}")
    for name in ("here.cu", "work/here.cu", "work/beside.py"):
        write("", name)
    assert load_request(file).base.output.path == str(tmp_path / "work/out.h5")
    config = load_request(file, ["output.path=out.h5", "kernel.source=here.cu", "verify.function=beside.py:f"]).base
    assert config.output.path == str(tmp_path / "out.h5")
    assert (config.folder / config.kernel.source, config.verify.function) == (tmp_path / "here.cu", "beside.py:f")


@pytest.mark.parametrize("text", [OWN_KERNEL, "tensors: s8"])
def test_a_printed_config_loads_as_an_experiment(write, text):
    first = load_request(write(text)).resolve({})
    assert load_request(write(dump(first.tree))).base == first.config


def test_overrides_carry_through_a_recorded_request(tmp_path):
    recorded = load_request(None, ["problem.n=${problem.m}"]).resolve({}).unresolved
    config = request_from_tree(recorded, tmp_path, ["problem.m=24", "device=host"]).base
    assert (config.problem["n"], config.device.kind) == (24, "host")


def test_the_reference_covers_every_key():
    page = "".join((CONF.parent / "docs" / name).read_text() for name in ("config.md", "sweeps.md"))
    documented = {key for row in re.findall(r"^\| (`.*?) \|", page, re.M) for key in re.findall(r"`([\w.*]+)`", row)}
    same_as = dict.fromkeys(("baselines.NAME.", "verify.kernel.", "kernel.launches.N."), "kernel.")
    same_as["tensors.NAME.init."] = "init."
    keys = set(all_keys())
    sections = {key for key in keys if any(other.startswith(f"{key}.") for other in keys)}
    for prefix, other in same_as.items():
        assert f"`{prefix}*`" in page
        keys = {key.replace(prefix, other) for key in keys}
    assert keys - sections - documented == set()
    assert {key for key in documented if key.split(".")[0] in sections - {"problem"} and "*" not in key} <= keys


def test_a_section_is_checked_again_when_it_changes_to_an_equal_value_of_another_type():
    request = load_request(None)
    assert request.resolve({"timing.samples": 1}).config.timing.samples == 1
    with pytest.raises(ConfigError, match=r"timing.samples: true is not a whole number"):
        request.resolve({"timing.samples": True})
