import io
import re

import pytest
from rich.console import Console

from pipeline.cli.table import print_outcome
from pipeline.results.record import Verification


@pytest.fixture
def sweep(case, written):
    return written(
        case(64, 1, 3.0, metrics={"registers": 40}),
        case(64, 2, 2.0),
        case(64, 3, 1.0, "incorrect", message="5 of 64 differ\nonly the last row"),
        case(64, 4, 0.5, "not_verified"),
        case(64, 5, 0.1, source="before an edit"),
        case(64, 5, 4.0),
        case(128, 6, None, "compile_error", message="no such name"),
        case(64, 7, 9.0, settings={"tensors.A.dtype": "bf16"}),
    )


def blocks(printed):
    header, *rows = (line for line in printed.splitlines() if re.match(r"case |[0-9a-f]{8}  ", line))
    return [int(row[header.index("BLOCK") :][:5]) for row in rows]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [1, 2, 3, 4, 5, 5, 6, 7]),
        (["--best"], [2, 7]),
        (["--best", "--where", "BLOCK!=2"], [1, 7]),
        (["--best", "--sort", "time_ms", "--descending"], [7, 2]),
        (["--sort", "time_ms"], [5, 4, 3, 2, 1, 5, 7, 6]),
        (["--sort", "time_ms", "--descending"], [7, 5, 1, 2, 3, 4, 5, 6]),
        (["--sort", "A.dtype,m,BLOCK"], [7, 1, 2, 3, 4, 5, 5, 6]),
        (["--where", "status=incorrect,compile_error"], [3, 6]),
        (["--where", "time_ms < 2.5", "--where", "superseded=false"], [2, 3, 4]),
        (["--filter", "kernel.params.BLOCK>=6"], [6, 7]),
        (["--where", "status=*_*"], [4, 6]),
    ],
)
def test_rows_are_filtered_ranked_and_sorted(sweep, command, flags, expected):
    status, printed = command("show", sweep, *flags)
    assert (status, blocks(printed)) == (0, expected)


def test_the_table_gives_causes_counts_and_problems_with_no_best(sweep, command):
    _, printed = command("show", sweep, "--columns", "registers")
    assert re.search(r"^incorrect \(\w{8}\): 5 of 64 differ$", printed, re.MULTILINE)
    assert re.search(r"3\.000 ms +40$", printed, re.MULTILINE)
    assert "passed (superseded)" in printed
    assert "8 cases: 4 passed, 1 not_verified, 1 incorrect, 1 compile_error, 1 superseded" in printed
    assert "No best for 1 problem" in command("show", sweep, "--best")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sort", "time"], "Did you mean time_ms?"),
        (["--where", "m"], "not a condition"),
        (["--where", "m>big"], "needs a number"),
        (["--where", "status=pased"], "Did you mean passed?"),
        (["--case", "ffff"], "no case has the id"),
        (["--case", "0", "--best"], "no other flag"),
    ],
)
def test_a_bad_flag_names_its_cause(sweep, command, flags, message):
    status, printed = command("show", sweep, *flags)
    assert status == 2
    assert message in printed


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("kernel", [2]),
        ("kernel.block", [2]),
        ("name", [2]),
        ("seed", [1, 2]),
        ("init.choice", [1, 2]),
        ("timing.mode", [1, 2]),
    ],
)
def test_cases_compete_only_if_they_differ_in_the_kernel_alone(case, written, command, key, expected):
    path = written(case(block=1, ms=2.0, settings={key: "a"}), case(block=2, ms=1.0, settings={key: "b"}))
    best = {1: "2.000 ms", 2: "1.000 ms"}
    printed = command("show", path, "--best")[1]
    assert [block for block, time in best.items() if time in printed] == expected


def test_a_host_time_is_labelled_and_never_outranks_a_gpu(case, written, command):
    path = written(case(block=1, ms=0.5, settings={"device": "host"}), case(block=2, ms=2.0))
    _, printed = command("show", path, "--best")
    assert blocks(printed) == [1, 2]
    assert "500.0 us host" in printed
    assert "2.000 ms host" not in printed


def test_a_wide_table_folds_to_80_columns_and_keeps_one_line_a_case_in_a_pipe(case, written, command, monkeypatch):
    def wide(value, status):
        settings = {f"kernel.params.a_long_name_{index}": value for index in range(9)}
        record = case(status=status, settings=settings, metrics={"tflops": 612.3, "cublas_ratio": 1.02})
        record.swept = tuple(settings)
        return record

    path = written(wide(111, "passed"), wide(222, "invalid_problem"))
    assert re.search(r"invalid_problem( +222){9} .* 612\.3 +1\.020x", command("show", path)[1])
    monkeypatch.setenv("COLUMNS", "80")
    _, printed = command("show", path)
    assert max(map(len, printed.splitlines())) <= 80
    assert len(re.findall(r"a_long_name_\d=222", printed)) == 9


@pytest.mark.parametrize("name", ["<script>", "=1+1", "[red]", "[/]", "a/b", ":smile:"])
def test_a_name_stays_text_on_the_terminal(case, written, command, name):
    record = case(settings={"kernel": name}, message=f"from {name}", status="incorrect", checksums={name: "1"})
    path = written(record, case())
    assert command("show", path)[1].count(name) == 2
    assert command("show", path, "--case", record.case)[1].count(name) == 3
    assert name in command("compare", path, path)[1]


def test_an_escape_sequence_does_not_reach_the_terminal(case, written, command):
    record = case(settings={"kernel": "\x1b[2J"}, message="\x1b]0;title\x07", warnings=["\x9b2J"])
    path = written(record, case())
    for flags in ([], ["--case", record.case]):
        printed = command("show", path, *flags)[1]
        assert printed.replace("\n", "").isprintable()
        assert r"\x1b[2J" in printed


def test_one_run_shows_its_figures_and_its_whole_failure_and_path(case):
    metrics = {"tflops": 612.34, "cublas_ratio": 1.25, "cublas_time_ms": 0.25, "max_abs_error": 0.03125}
    message, path = "3 differ\n" + "word " * 40 + "last", "/a-long" * 20 + "/results.h5"
    record = case(ms=0.2, status="incorrect", metrics=metrics, message=message, warnings=["it is loose"])
    console = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None)
    print_outcome(console, record, path)
    printed = console.file.getvalue()
    for part in ("incorrect", "0.0312", "200.0 us", "612.3 TFLOP/s", "1.250x", "250.0 us", "last", "it is loose", path):
        assert part in printed
    assert printed.count("word") == 40
    assert all(len(line) <= 80 for line in printed.splitlines() if path not in line)


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ({"max_abs_error": 1.0, "allowance_used": 0.25}, "25.0% of the allowance, 1.00 max abs\n"),
        ({"allowance_used": 3e30}, "3.00e+32% of the allowance"),
        ({"peak_tflops": 9.0, "peak_share": 0.6, "peak_limit": "arithmetic"}, "60.0% of peak arithmetic\n"),
        ({"peak_tflops": 9.0, "peak_share": 0.6}, "60.0% of peak\n"),
        ({"peak_share": 0.12}, "12.0% of peak bandwidth\n"),
        ({"bandwidth_share": 0.12}, "12.0% of peak bandwidth (the arithmetic peak is not known)\n"),
    ],
)
def test_a_share_says_what_it_is_a_share_of(case, written, command, metrics, words):
    record = case(metrics=metrics)
    assert words in command("show", written(record), "--case", record.case)[1]


def test_figures_fold_too_if_they_alone_are_too_wide(case, written, command, monkeypatch):
    metrics = {"tflops": 612.3, "gbps": 900.0, "cublas_ratio": 1.02, "allowance_used": 0.5, "max_abs_error": 0.25}
    monkeypatch.setenv("COLUMNS", "80")
    _, printed = command("show", written(case(status="not_verified", metrics=metrics)))
    assert max(map(len, printed.splitlines())) <= 80
    assert re.search(r"1\.020x +50\.0%\n +max error=0\.250\n", printed)


def test_a_case_in_full_has_its_checks_sources_and_config(case, written, command):
    check = Verification(False, 1200, 0.5, 2, parts={"integers": Verification(True, attrs={"allowance_used": 0.5})})
    record = case(status="incorrect", verification={"D": check}, checksums={"D": "c0ffee"})
    _, printed = command("show", written(record), "--case", record.case[:4])
    assert re.search(r"integers +passed, 50\.0% of the allowance, max abs 0,", printed)
    for part in (record.case, "FAILED, 1,200 mismatches", "integers", "c0ffee", "kernels/gemm.cu", "580.1", "  m: 64"):
        assert part in printed


def test_settings_that_follow_from_the_swept_ones_are_named_and_left_out(case, written, command):
    records = [case(block=block, settings={f"kernel.params.chosen{i}": block for i in range(9)}) for block in (1, 2)]
    for record in records:
        record.swept = ("kernel.params.chosen4",)
    _, printed = command("show", written(*records), "--columns", "chosen8")
    assert re.search(r"^case +status +chosen4 +time +chosen8$", printed, re.MULTILINE)
    assert re.search(r"differ too.*BLOCK, chosen0, .*chosen7$", printed, re.MULTILINE)
