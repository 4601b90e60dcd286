import csv
import re
import shlex
from xml.etree import ElementTree

import pytest
import yaml

from pipeline.cli.main import main
from pipeline.cli.profiler.report import make_row
from pipeline.config.request import load_request
from pipeline.sweep.space import dimensions_of, points_of


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def manual(shared):
    return (shared / "cutlass" / "profiler.md").read_text()


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def listed(capsys, flags):
    assert main(["profiler", "--mode=dry_run", *flags.split()]) == 0
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def printed(capsys, flags):
    assert main(["profiler", "--print-config", *flags.split()]) == 0
    return yaml.safe_load(capsys.readouterr().out)


EXAMPLES = [
    ("first.gemm.csv", 1, {"m": "64", "n": "48", "k": "32", "Flops": "202752"}),
    ("sweep.gemm.csv", 12, {"m": "48", "n": "40", "beta": "1.5", "Problem": "12"}),
    ("half.gemm.csv", 1, {"A": "f16:column", "C": "f32:column", "D": "f32:column", "accum": "f32", "Bytes": "32768"}),
    ("normal.gemm.csv", 1, {"A": "bf16:row", "B": "bf16:column"}),
    ("batched.gemm.csv", 2, {"A": "f32:column", "alpha": "2", "beta": "-1", "batch_count": "3", "Bytes": "18864"}),
    ("tagged.gemm.csv", 1, {"run": "nightly", "group": "int8", "accum": "s32"}),
    ("log.gemm.csv", 1, {"k": "128", "Disposition": "not_verified"}),
    ("sparse.spgemm.csv", 2, {"k": "128", "OperationKind": "spgemm", "Bytes": "41984", "Flops": "1056768"}),
]


@pytest.mark.parametrize("index", range(len(EXAMPLES)), ids=[name for name, _, _ in EXAMPLES])
def test_each_example_command_runs_and_writes_the_listed_columns(index, manual, device_kind, tmp_path):
    name, count, last_row = EXAMPLES[index]
    command = re.findall(r"^kernelbed (profiler .*)", manual, re.M)[index]
    columns = re.findall(r"^ +(Problem,Provider,.*)", manual, re.M)["spgemm" in name].split(",")
    assert main([*shlex.split(command), f"device={device_kind}", "timing.budget_s=0.01"]) == 0
    rows = read(tmp_path / name)
    assert (list(rows[0]), len(rows)) == (["run", "group"] * ("--tags" in command) + columns, count)
    assert {key: rows[-1][key] for key in last_row} == last_row
    for row in rows:
        assert (row["Disposition"], row["Status"]) == (last_row.get("Disposition", "passed"), "success")
        assert float(row["Runtime"]) > 0
        assert row["Operation"].endswith("_on_host") == (row["GFLOPs"] == row["GB/s"] == "") == (device_kind == "host")


def test_every_flag_in_the_manual_is_honoured_or_named(manual, capsys):
    sections = manual[manual.index("## Problem flags") : manual.index("## Output")]
    words = {word.replace("X", "m") for word in re.findall(r"`([a-z][\w:-]*)`", sections)}
    flags = {word for word in words if re.search("[-_]|::", word)} - {"dry_run", "along_m", "along_n"}
    assert len(flags) > 70
    for flag in flags:
        main(["profiler", f"--{flag}=1", "--print-config"])
        assert "no such flag" not in capsys.readouterr().err, flag


def test_throughput_is_in_gibibytes_and_counts_the_epilogue():
    words = ["problem.m=1024", "problem.n=1024", "problem.k=1024", "problem.beta=1", "tensors=cf32"]
    config = load_request(None, [*words, "tensors.D={dtype: cf32, layout: row_major}"]).base
    row = make_row("gemm", config, {"status": "passed", "device": "a GPU", "time_ms": 2.0})
    assert (row["Bytes"], row["Flops"], row["Flops/Byte"]) == (32 * 2**20, 8 * (2**30 + 2**20), 256)
    assert (row["Runtime"], row["GB/s"], row["GFLOPs"]) == ("2", "15.625", "4299.16")


@pytest.mark.parametrize(
    ("status", "disposition", "code"),
    [("incorrect", "incorrect", "success"), ("timeout", "failed", "internal"), ("not_supported",) * 3],
)
def test_a_status_becomes_a_disposition(status, disposition, code):
    config = load_request(None, ["tensors.D={dtype: f32, layout: row_major}"]).base
    row = make_row("gemm", config, {"status": status})
    assert (row["Disposition"], row["Status"], row["Runtime"], row["GFLOPs"]) == (disposition, code, "0", "")


def test_the_leftmost_column_varies_fastest(capsys):
    rows = listed(capsys, "--m=8,32:80:32 --n=1 --n=2")
    assert [(row["m"], row["n"], row["k"]) for row in rows] == [(m, n, "1024") for n in "12" for m in ("8", "32", "64")]
    assert {row["Disposition"] for row in rows} == {"not_run"}


@pytest.mark.parametrize("kind", ["rand", "randlg2"])
def test_random_sizes_are_multiples_within_the_range(kind, capsys):
    sizes = [int(row["m"]) for row in listed(capsys, f"--m={kind}:100:100000:5:8")]
    assert len(sizes) == 5 and all(100 <= size <= 100000 and size % 8 == 0 for size in sizes)


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("--A=FE4M3", ["fe4m3:row", "fe4m3:column", "bf16:row"]),
        ("--A=*:n --accum=f64", ["f64:column", "f64:column", "f64:row"]),
        ("--B=s8:nk32", ["s8:row", "s8:nk32", "s32:row"]),
    ],
)
def test_types_that_are_left_out_follow_those_given(flags, types, capsys):
    (row,) = listed(capsys, flags)
    assert [row[name] for name in "ABC"] == types


def test_a_distribution_keeps_the_tools_defaults(capsys):
    assert printed(capsys, "--dist=uniform,max:2")["init"] == {"kind": "uniform", "min": -4, "max": 2, "scale": 0}
    config = printed(capsys, "--dist=gaussian,scale:-1,pnzA:0.5")
    assert config["tensors"]["A"]["init"] == {"kind": "normal", "mean": 0, "stddev": 4, "density": 0.5}


def test_the_printed_config_is_the_same_sweep(capsys, tmp_path):
    (file := tmp_path / "a.yaml").write_text(yaml.safe_dump(printed(capsys, "--m=8,16 --A=f16:row,s8:col")))
    request = load_request(file)
    configs = [request.resolve(point.values).config for point in points_of(dimensions_of(request))]
    assert {(each.problem["m"], each.tensors["A"].layout, each.tensors["C"].dtype) for each in configs} == {
        (m, *types) for m in (8, 16) for types in [("row_major", "f16"), ("column_major", "s32")]
    }
    assert len(configs) == 4


@pytest.mark.parametrize("flag", ["--epsilon=0.1", "--raster-order=M", "--kernels=cutlass*", "--cluster_m=2"])
def test_a_flag_that_is_not_honoured_is_named(flag, capsys):
    assert main(["profiler", "--mode=dry", "device=host", flag]) == 0
    assert re.search(rf"note: {flag.split('=')[0]}\b.* not applied", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--operation=Conv3d", "Conv3d is not supported"),
        ("--batch_cuont=2", "Did you mean --batch_count?"),
        ("--m 64", "--name=value"),
        ("--m=1.5", "is not a whole number"),
        ("--m=64:8", "must rise"),
        ("--m=1:1000000000000", "limit of 100,000"),
        ("--m=1:1000 --n=1:1000", "limit of 100,000"),
        ("--alpha=1:3", "takes no range"),
        ("--A=fe2m1", "fe2m1 is not supported"),
        ("--dist=uniform,mean:1", "has no setting mean"),
        ("--tags=m:1", "--tags"),
        ("--output=nowhere/a.csv", "cannot write nowhere/a.gemm.csv"),
    ],
)
def test_a_bad_flag_exits_2_before_anything_runs(flags, message, capsys, tmp_path):
    assert main(["profiler", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_append_adds_rows_under_one_header_and_refuses_other_columns(tmp_path):
    flags = ["profiler", "--mode=dry", "--output=log.csv", "--append=true"]
    assert [main([*flags, "--tags=who:=1+1"]), main([*flags, "--tags=who:b"]), main(flags)] == [0, 0, 2]
    assert [row["who"] for row in read(tmp_path / "log.gemm.csv")] == ["'=1+1", "b"]


def test_a_run_that_verifies_nothing_fails_when_verification_is_required(tmp_path, capsys):
    flags = "--m=64 --n=48 --k=32 --verification-enabled=0 --verification-required --verbose=false --junit-output=j"
    assert main(["profiler", *flags.split(), "--profiling-enabled=false", "device=host"]) == 1
    assert capsys.readouterr().out == ""
    assert len(ElementTree.parse(tmp_path / "j.gemm.junit.xml").findall("testcase")) == 1
