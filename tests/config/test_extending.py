import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from omegaconf import OmegaConf

from pipeline.cli.main import main
from pipeline.config.request import load_request
from pipeline.errors import ConfigError
from pipeline.resources import KERNELS

BASE = "problem: {m: 8, n: 16}\ntensors: f16\n"
CHILD = "problem: {m: 24, k: 32}\ntensors: f32\n"
SCALE = """
problem: {n: 8, name: scale}
tensors: {x: {dtype: f32, extent: [n], init: uniform}}
kernel: {source: scale.cu, entry: scale, include_dirs: [include, /opt/include, ~/include]}
verify: {function: reference.py:scale}
"""


def sizes(config):
    return [config.problem[name] for name in "mnk"]


@pytest.mark.parametrize(
    ("defaults", "m", "dtype"),
    [("[base, _self_]", 24, "f32"), ("[base]", 24, "f32"), ("base.yaml", 24, "f32"), ("[_self_, base]", 8, "f16")],
)
def test_self_orders_a_file_against_its_base(write, defaults, m, dtype):
    write(BASE, "work/base.yaml")
    config = load_request(write(f"defaults: {defaults}\n{CHILD}")).base
    assert (sizes(config), config.tensors["A"].dtype) == ([m, 16, 32], dtype)


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ("sub/base", "work/sub/base.yaml"),
        ("../base", "base.yaml"),
        ("../my bases/base", "my bases/base.yml"),
        ("config", "work/config.yaml"),
        ("base", "conf/base.yaml"),
        ("/experiment/base", "conf/experiment/base.yaml"),
        ("{experiment: base}", "conf/experiment/base.yaml"),
        ("optional base", "work/base.yaml"),
        ("ROOT/elsewhere/base", "elsewhere/base.yaml"),
    ],
)
def test_a_base_is_found_with_its_own_base_and_its_groups(write, tmp_path, entry, name):
    (write(f"defaults: [first, {{timing: warm}}]\n{BASE}", name).parent / "first.yaml").write_text("seed: 5")
    (tmp_path / "conf").mkdir(exist_ok=True)
    file = write(f"defaults: [{entry.replace('ROOT', str(tmp_path))}, _self_]\nproblem: {{k: 32}}")
    config = load_request(file, config_dirs=["conf"]).base
    assert (sizes(config), config.tensors["A"].dtype, config.timing.mode) == ([8, 16, 32], "f16", "warm")
    assert config.seed == 5


def test_an_optional_entry_may_be_absent(write):
    file = write("defaults: [optional mine, {optional local: default}, {optional timing: odd}, {debug: null}]")
    assert load_request(file).base == load_request(write("seed: 2019")).base


def test_an_experiment_extends_a_shipped_one(write):
    write("defaults: [saxpy, _self_]\nproblem: {n: 9}", "conf/experiment/small.yaml")
    config = load_request(None, ["experiment=small"], config_dirs=["conf"]).base
    assert config.problem == {"n": 9, "a": 2.5}
    assert (config.folder / config.kernel.source).resolve() == KERNELS / "examples" / "saxpy.cu"


def test_a_package_puts_a_file_under_a_key(write):
    write("\ufeff# The sizes.\r\n# @package problem\r\nm: 8\r\n", "work/sizes.yaml")
    write("warmup: 7", "work/quick.yaml")
    config = load_request(write("defaults: [sizes, quick@timing, {init@tensors.B.init: identity}]")).base
    assert (config.problem["m"], config.timing.warmup, config.tensors["B"].init.kind) == (8, 7, "identity")


def test_a_group_beside_the_file_is_chosen_and_swept_like_any_other(write):
    write("# @package _global_\nproblem: {m: 8}", "work/shape/thin.yaml")
    write("# @package _global_\ndefaults: [{override /tensors: f32}]\nproblem: {n: 9}", "work/shape/wide.yaml")
    base = write("defaults: [{shape: thin}]", "work/base.yaml")
    request = load_request(base, ["shape=glob(*)"], multirun=True)
    found = [(sizes(case.config), case.config.tensors["A"].dtype) for case in request.probes()]
    assert found == [([8, 512, 512], "bf16"), ([512, 9, 512], "f32")]
    assert sizes(load_request(write("defaults: [base, {override shape: null}]")).base) == [512, 512, 512]


def test_paths_in_a_base_start_from_the_base(write, tmp_path):
    write(SCALE + "hydra: {sweeper: {params: {kernel.force_include: 'a.h,cuda_fp16.h'}}}", "lib/base.yaml")
    write("", "lib/a.h")
    request = load_request(write("defaults: [../lib/base]\noutput: {path: out.h5}"), multirun=True)
    kernel = request.base.kernel
    assert (kernel.source, kernel.include_dirs) == ("../lib/scale.cu", ["../lib/include", "/opt/include", "~/include"])
    assert request.axes[0].values == ["../lib/a.h", "cuda_fp16.h"]  # the second is left to the include path
    assert request.base.verify.function == "../lib/reference.py:scale"
    assert request.base.output.path == str(tmp_path / "work/out.h5")


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("${problem.name}.cu", "../lib/scale.cu"),
        ("old/${problem.name}.cu", "../lib/old/scale.cu"),
        ("${oc.env:KERNELBED_TEST_UNSET,/opt}/scale.cu", "/opt/scale.cu"),
        ("${kernel.source}", "../lib/scale.cu"),
    ],
)
def test_an_interpolated_path_in_a_base_starts_from_the_base(write, written, path):
    write(SCALE.replace("function: reference.py:scale", f"kernel: {{source: '{written}'}}"), "lib/base.yaml")
    assert load_request(write("defaults: [../lib/base]")).base.verify.kernel.source == path


def test_a_bases_sweep_is_inherited_changed_and_taken_back(write):
    write("hydra: {sweeper: {params: {problem.m: '1,2', problem.n: '3,4', seed: '5,6'}}}", "work/base.yaml")
    file = write("defaults: [base]\nhydra: {sweeper: {params: {problem: {n: '7,8'}, seed: null}}}")
    axes = {axis.key: axis.values for axis in load_request(file, multirun=True).axes}
    assert (axes, load_request(file).skips_own_sweep) == ({"problem.m": [1, 2], "problem.n": [7, 8]}, True)


def test_a_file_adds_to_the_short_form_of_its_bases_init(write):
    write(SCALE, "work/base.yaml")
    init = load_request(write("defaults: [base]\ntensors: {x: {init: {max: 3}}}")).base.tensors["x"].init
    assert (init.kind, init.max) == ("uniform", 3)


@pytest.mark.parametrize(
    ("text", "words", "mode", "is_noted"),
    [
        ("defaults: [base]\ntiming: warm", [], "warm", False),
        ("defaults: [base, {timing: warm}, _self_]", [], "warm", False),
        ("defaults: [{timing: warm}, base, _self_]", [], "once", False),
        ("defaults: [base, {override /timing: warm}]", [], "once", False),
        ("defaults: [base]\ntiming: warm", ["timing=none"], "once", False),
        ("defaults: [{timing: warm}, _self_]\ntiming: {mode: once}", [], "once", False),
        ("defaults: [_self_, {timing: warm}]\ntiming: {warmup: 1}", [], "warm", False),
        ("defaults: [_self_, {timing: warm}]\ntiming: {mode: once}", [], "once", True),
        ("defaults: [_self_, {timing: warm}]\ntiming: {mode: once}", ["timing=cold"], "cold", False),
        ("defaults: [_self_, base, {timing: warm}]", [], "once", True),
    ],
)
def test_a_files_values_beat_its_groups_and_a_difference_from_hydra_is_said(write, capsys, text, words, mode, is_noted):
    write("timing: {mode: once}", "work/base.yaml")
    assert main([str(write(text)), *words, "--cfg", "job", "--package", "timing.mode"]) == 0
    out, err = capsys.readouterr()
    assert out == f"mode: {mode}\n"
    assert re.fullmatch(r"timing\.mode: .*Hydra.*_self_.*\n" if is_noted else "", err)


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("defaults: [experiment]", "a cycle through experiment.yaml and base.yaml"),
        ("defaults: [../work/base]", "a cycle through base.yaml"),
        ("defaults: [frist]", "In 'base': Could not load 'frist'"),
        ("defaults: [frist]", "Did you mean first?"),
        ("defaults: [saxpy]", "/experiment/saxpy"),
        (f"defaults: [{'first, ' * 200}]", "limit of 100 entries"),
        ("defaults: [_self_, _self_]", "Duplicate _self_"),
        ("defaults: [3]", "Unsupported type in defaults"),
        ("defaults: [{timming: warm}]", "Did you mean timing?"),
        ("defaults: [{override hydra/launcher: joblib}]", "Use sweep.launcher"),
        ("seed: 010", "base.yaml, line 1: 010 could be octal"),
        ("[1]", "base.yaml: an experiment is a YAML mapping"),
        ("problem: [1]", "a list and a mapping cannot be merged"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_base_names_the_cause(write, base, message):
    write(base, "work/base.yaml")
    write("seed: 1", "work/first.yaml")
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_request(write("defaults: [base]\nproblem: {m: 8}"))


def test_a_bomb_in_a_base_is_not_set_off_by_merging(write):
    levels = "".join(f"  a{level}: {f'${{.a{level - 1}}}' * 9}\n" for level in range(1, 19))
    write(f"problem:\n  a0: xx\n{levels}", "work/base.yaml")
    with pytest.raises(ConfigError, match="limit of"):
        load_request(write("defaults: [base]\nproblem: {a18: 1}"))


def test_a_pickled_request_keeps_its_files_as_they_were_read(write):
    base = write(BASE, "work/base.yaml")
    sent = pickle.dumps(load_request(write("defaults: [base]\nproblem: {k: '${oc.select:problem.m}'}")))
    base.unlink()
    assert sizes(pickle.loads(sent).resolve({"problem.m": 3, "timing": "warm"}).config) == [3, 16, 3]


def test_threads_load_and_resolve_at_once(write):
    write(BASE, "work/base.yaml")
    file = write("defaults: [base]\nproblem: {k: '${oc.select:problem.m}'}")
    shared = load_request(file)

    def both(m):
        return sizes(load_request(file, [f"problem.m={m}"]).base), sizes(shared.resolve({"problem.m": m}).config)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(both, range(12))) == [([m, 16, m], [m, 16, m]) for m in range(12)]


def test_replay_needs_neither_the_base_nor_a_resolver(write, resolver, tmp_path, capsys):
    source = write((KERNELS / "examples" / "saxpy.cu").read_text(), "lib/saxpy.cu")
    kernel = "{source: '${problem.name}.cu', entry: saxpy, params: {BLOCK: 32}, block: 32, grid: 1, args: [n, a, x, y]}"
    tensors = "{x: {dtype: f32, extent: [n]}, y: {dtype: f32, extent: [n], role: inout}}"
    base = write(f"kernel: {kernel}\ntensors: {tensors}\nverify: {{expect: {{y: a * x + y}}}}", "lib/base.yaml")
    file = write("defaults: [../lib/base]\nproblem: {name: saxpy, a: 2, n: '${twice:4}'}\ntiming: none")
    resolver("twice", lambda value: 2 * value)
    assert main([str(file), "device=host", "output.path=out.h5"]) == 0
    OmegaConf.clear_resolver("twice")
    for gone in (source, base, file):
        gone.unlink()
    assert main(["replay", "out.h5"]) == 0
    assert "1 of 1 cases reproduced" in capsys.readouterr().out
