import csv
from pathlib import Path

import pytest

from pipeline.cli.main import main
from pipeline.results.reader import open_results

GROUPED = ["profiler", "--operation=GroupedGemm"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(capsys, *words):
    assert main([*words, "--mode=dry_run"]) == 0
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def test_groups_run_with_exactly_the_rows_given(device_kind):
    words = "--problem-sizes=[24x32x64][0x32x64][8x32x64]", "--save-workspace=always", "--profiling-enabled=false"
    assert main([*GROUPED, *words, "--output=r.csv", "output.path=r.h5", f"device={device_kind}"]) == 0
    (row,) = csv.DictReader(Path("r.grouped_gemm.csv").read_text().splitlines())
    assert (row["Disposition"], row["problem-sizes"]) == ("passed", "'[24x32x64][0x32x64][8x32x64]'")
    # An empty group reads no B.
    assert (int(row["Bytes"]), int(row["Flops"])) == (2 * (32 * 64 + 2 * 32 * 64 + 32 * 32), 2 * 32 * 32 * 65)
    with open_results("r.h5") as results:
        assert next(iter(results)).tensors["offsets"].tolist() == [24, 24, 32]


def test_each_way_to_give_sizes_means_the_same(capsys):
    Path("sizes.txt").write_bytes(b"\xef\xbb\xbf16x32x64\r\n\r\n16 X 32 X 64\r\n")
    rows = listed(capsys, *GROUPED, "--m=16", "--n=32", "--k=64", "--num_groups=2,1024")
    assert [row["num_groups"] for row in rows] == ["2", "1024"]
    assert listed(capsys, *GROUPED, "--problem-sizes-file=sizes.txt") == rows[:1]
    assert listed(capsys, *GROUPED, "--problem-sizes=[16x32x64][16x32x64],[8x8x8]")[0] == rows[0]


def test_blockwise_is_fp8_and_counts_its_scales(device_kind):
    words = "--operation=blockwise_gemm", "--m=16", "--n=128", "--k=256", "--scale-vec-size-n=128"
    assert main(["profiler", *words, "--profiling-enabled=false", "--output=r", f"device={device_kind}"]) == 0
    (row,) = csv.DictReader(Path("r.blockwise_gemm.csv").read_text().splitlines())
    assert (row["Disposition"], row["A"], row["scale_vec_size_m"]) == ("passed", "fe4m3:row", "1")
    assert int(row["Bytes"]) == 16 * 256 + 128 * 256 + 2 * 16 * 128 + 4 * (16 * 2 + 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--problem-sizes=[8x8x8][8x16x8]"], "differ in n or k"),
        (["--problem-sizes=[8x8]"], "'8x8' is no size"),
        (["--problem-sizes=[8x8x8]", "--m=8"], "both give the sizes"),
        (["--m=8", "--n=8", "--k=8"], "--num_groups"),
        (["--m=8", "--n=8", "--k=8", "--num_groups=1000000000"], "Give 1 to 65536"),
        (["--problem-sizes-file=none.txt"], "No such file"),
        (["--batch_count=2"], "no such flag for GroupedGemm"),
        (["--operation=blockwise_gemm", "--scale_vec_size_m=128"], "Use 1"),
    ],
)
def test_sizes_that_cannot_run_are_refused_by_name(words, message, capsys):
    assert main([*GROUPED, *words]) == 2
    assert message in capsys.readouterr().err
