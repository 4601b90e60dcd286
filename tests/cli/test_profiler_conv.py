"""kernelbed profiler --operation=Conv2d. The columns and formulas are those of CUTLASS 4.7's profiler."""

import csv

import pytest

from pipeline.cli.main import main

COLUMNS = (
    "Problem,Provider,OperationKind,Operation,Disposition,Status,conv_kind,n,h,w,c,k,r,s,p,q,g,pad_h,pad_w,stride_h,"
    "stride_w,dilation_h,dilation_w,Activation,Filter,Output,conv_mode,iterator_algorithm,alpha,beta,split_k_mode,"
    "split_k_slices,eq_gemm_provider,op_class,accum,cta_m,cta_n,cta_k,cluster_m,cluster_n,cluster_k,cluster_m_fallback,"
    "cluster_n_fallback,cluster_k_fallback,stages,warps_m,warps_n,warps_k,inst_m,inst_n,inst_k,min_cc,max_cc,"
    "Bytes,Flops,Flops/Byte,Runtime,GB/s,GFLOPs"
)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def profiler(flags):
    return main(["profiler", "--operation=Conv2d", *flags.split()])


def listed(capsys, flags, columns):
    assert profiler(f"--mode=dry_run {flags}") == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    return [" ".join(row[column] for column in columns.split()) for row in rows]


def test_a_run_writes_a_row_for_each_problem_and_names_one_that_makes_no_sense(tmp_path, device_kind):
    flags = "--h=5 --w=4 --c=8 --k=8 --r=3,9 --op_class=simt --profiling-iterations=3 --output=a.csv --junit-output=a"
    assert profiler(f"{flags} device={device_kind} verify.thorough=none") == 0
    header, *lines = (tmp_path / "a.conv2d.csv").read_text().splitlines()
    ran, refused = csv.DictReader(lines, header.split(","))
    assert header == COLUMNS
    assert [ran[name] for name in ("OperationKind", "Disposition", "op_class")] == ["conv2d", "passed", "simt"]
    assert float(ran["Runtime"]) > 0
    assert (refused["Disposition"], refused["p"]) == ("invalid_problem", "0")
    assert "1: fprop 1x5x4x8x8x3x3 bf16:nhwc" in (tmp_path / "a.conv2d.junit.xml").read_text()


def test_the_defaults_are_cutlass_profilers(capsys):
    columns = "conv_kind n h w c k r s p q g pad_h pad_w stride_h dilation_w conv_mode alpha beta"
    assert listed(capsys, "", columns) == ["fprop 1 16 16 64 64 3 3 16 16 1 1 1 1 1 cross 1 0"]


def test_the_leftmost_column_varies_fastest(capsys):
    rows = listed(capsys, "--pad_w=0,1 --pad_h=1,2 --conv_kind=dgrad,wgrad", "conv_kind pad_h pad_w")
    assert rows == [f"{kind} {h} {w}" for w in (0, 1) for h in (1, 2) for kind in ("dgrad", "wgrad")]


def test_bytes_and_flops_are_those_of_the_equivalent_gemm(capsys):
    flags = "--conv_kind=fprop,dgrad,wgrad --input_n=2 --h=8 --w=6 --c=4 --filter_k=10 --groups=2 --stride_h=2 --beta=1"
    gemms = [(48, 10, 18, 1), (96, 4, 90, 2), (10, 36, 48, 1)]  # m, n, k, and the products that a stride skips
    expected = [f"{2 * (m * k + n * k + 2 * m * n)} {2 * m * n * k // skips + 2 * m * n}" for m, n, k, skips in gemms]
    assert listed(capsys, flags, "Bytes Flops") == expected


@pytest.mark.parametrize(
    ("flags", "tensors"),
    [
        ("--Activation=f16:nchw", "f16:nchw f16:nhwc f16:nhwc"),
        ("--accum=s32", "s8:nhwc s8:nhwc s32:nhwc"),
        ("--conv_kind=dgrad --Activation=f32 --Output=f16", "f32:nhwc f16:nhwc f16:nhwc"),
        ("--conv_kind=wgrad --Output=tf32", "tf32:nhwc f32:nhwc tf32:nhwc"),
    ],
)
def test_types_that_are_left_out_follow_the_others(capsys, flags, tensors):
    assert listed(capsys, flags, "Activation Filter Output") == [tensors]


def test_the_printed_config_plans_the_same_problems(capsys, tmp_path):
    assert profiler("--print-config --pad_h=0,1 --Filter=f16,* --op_class=simt,tensorop") == 0
    (tmp_path / "a.yaml").write_text(capsys.readouterr().out)
    assert main(["a.yaml", "--dry-run", "device=host"]) == 0
    assert "8 cases" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--p=3", "--iterator_algo=analytic", "--eq-gemm-provider=cutlass"])
def test_a_flag_that_is_not_applied_is_named(capsys, flag):
    assert profiler(f"--mode=dry_run {flag}") == 0
    assert f"{flag.partition('=')[0]} is not applied" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--conv_mode=conv", "--conv_mode: conv is not supported"),
        ("--Filter=f16:row", "--Filter: row is not supported"),
        ("--m=8", "--m: no such flag for Conv2d"),
    ],
)
def test_what_cannot_be_run_is_refused(capsys, flag, message):
    assert profiler(flag) == 2
    assert message in capsys.readouterr().err
