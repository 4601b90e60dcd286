import csv
import json
import math

import pytest
from markdown_it import MarkdownIt

NAMES = ["<script>", "=1+1", "[red](x)", "a/b", "a|b", "*_x_*", "`a`\\", '@x,"y"', "-1+2", "&lt;"]


def exported(command, path, suffix, *flags):
    target = path.parent / f"new folder/table{suffix}"
    assert command("export", path, "-o", target, *flags)[0] == 0
    return target.read_text(encoding="utf-8")


def test_csv_keeps_every_digit_and_leaves_gaps_empty(case, written, command):
    path = written(case(m=-3, ms=0.1 + 0.2), case(ms=None, status="timeout", message="one\ntwo"))
    first, second = csv.DictReader(exported(command, path, ".CSV").splitlines(keepends=True))
    assert (first["problem.m"], float(first["time_ms"]), first["superseded"]) == ("-3", 0.1 + 0.2, "false")
    assert (second["time_ms"], second["message"]) == ("", "one\ntwo")


def test_a_formula_stays_text_in_csv(case, written, command):
    path = written(*(case(settings={"kernel": name, "=key": "-1"}) for name in ("=1+1", "@x", "-1+2", " =1", "a/b")))
    rows = list(csv.DictReader(exported(command, path, ".csv").splitlines()))
    assert [row["kernel"] for row in rows] == ["'=1+1", "'@x", "'-1+2", "' =1", "a/b"]
    assert rows[0]["'=key"] == "-1"


def test_json_is_strict_and_typed(case, written, command):
    path = written(case(metrics={"max_abs_error": math.inf, "registers": 32}), case(m=1, ms=None))
    first, second = json.loads(exported(command, path, ".json"), parse_constant=pytest.fail)
    assert (first["max_abs_error"], repr(first["registers"]), second["time_ms"]) == ("inf", "32", None)


def test_a_name_stays_text_in_markdown(case, written, command):
    path = written(*(case(settings={"kernel": name}) for name in NAMES))
    tokens = MarkdownIt("commonmark").enable("table").parse(exported(command, path, ".md"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert set(NAMES) <= {"".join(child.content for child in cell) for cell in cells}


def test_export_selects_as_show_does(case, written, command):
    path = written(case(8, 1, 2.0), case(8, 2, 1.0), case(16, 3))
    rows = json.loads(exported(command, path, ".json", "--best", "--where", "m=8"))
    assert [row["kernel.params.BLOCK"] for row in rows] == [2]
    assert json.loads(exported(command, path, ".json", "--where", "m=1")) == []


def test_a_bad_target_is_refused_and_results_are_never_overwritten(case, written, command):
    path = written(case())
    before = path.read_bytes()
    assert ".csv, .json, .md" in command("export", path, "-o", path.with_suffix(".xlsx"))[1]
    assert "cannot write" in command("export", path, "-o", path / "table.csv")[1]
    assert "never overwritten" in command("report", path, "-o", path)[1]
    assert path.read_bytes() == before
