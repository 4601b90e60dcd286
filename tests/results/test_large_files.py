"""The short cuts that `merge` and `compare` take, held to the answers of the long way."""

import h5py
import numpy as np
import pytest

from pipeline.cli import layout
from pipeline.results import merging, reader
from pipeline.results.comparison import Verdict, compare
from pipeline.results.published import PublishedFile
from pipeline.results.reader import open_results
from pipeline.results.record import Verification
from pipeline.results.writer import Recorder


@pytest.fixture
def shards(case, blob, tmp_path):
    def write(shared_size):
        for shard in range(3):
            with Recorder(tmp_path / f"{shard}.h5") as recorder:
                shared = blob(recorder, np.random.default_rng(0).random(shared_size))
                for block, source in [(shard, "a"), (shard, "b"), (shard + 1, "a"), (9, str(shard))]:
                    check = Verification(False, tensors={"expected": blob(recorder, np.arange(3.0) + block)})
                    facts = {"tensors": {"A": shared}, "verification": {"D": check}, "metrics": {f"own{shard}": 1}}
                    recorder.add(case(block=block, ms=shard + 1.0, source=source, **facts))
        return [tmp_path / f"{shard}.h5" for shard in range(3)]

    return write


def contents(path):
    with open_results(path) as results:
        tensors = [results.tensor(each).tolist() for case in results for each in case.record.outcome.stored_tensors()]
        return results.table.cells, [case.record for case in results], tensors, results.digests


def test_copying_files_whole_merges_as_case_by_case_does(shards, tmp_path, monkeypatch):
    merging.merge(paths := shards(8), tmp_path / "whole.h5")
    monkeypatch.setattr(merging, "_REPEATED_BYTES_A_CASE", -1)
    merging.merge(paths, tmp_path / "by_case.h5")
    assert contents(tmp_path / "whole.h5") == contents(tmp_path / "by_case.h5")
    with h5py.File(tmp_path / "whole.h5") as file:
        assert (set(file), len(file["cases"])) == ({"cases", "code", "digests", "sources", "summary", "tensors"}, 10)


def test_a_large_first_file_is_built_on_and_left_as_it_was(shards, tmp_path, monkeypatch):
    merging.merge(paths := shards(8), tmp_path / "small.h5")
    before = paths[0].read_bytes()
    monkeypatch.setattr(reader, "_FEW_CASES", 0)
    merging.merge(paths, tmp_path / "large.h5")
    with open_results(tmp_path / "small.h5") as small, open_results(tmp_path / "large.h5") as large:
        assert {c.id: (c.row, c.record) for c in large} == {c.id: (c.row, c.record) for c in small}
    assert paths[0].read_bytes() == before


def test_a_merge_stores_a_large_tensor_once(shards, tmp_path):
    merging.merge(shards(250_000), tmp_path / "all.h5")
    assert (tmp_path / "all.h5").stat().st_size < 1.2 * 250_000 * 8


def changes(old, new):
    with open_results(old) as before, open_results(new) as after:
        return compare(before, after)


def test_digests_compare_as_the_cases_themselves_do(case, written, monkeypatch):
    old = written(*(case(block=block, checksums={"D": "1"}) for block in range(3)), name="old.h5")
    written(case(block=0, ms=5), case(block=1, source="edited", checksums={"D": "2"}))
    new = written(case(block=0, ms=2), case(block=2, status="timeout", ms=None), resume=True)
    expected = changes(old, new)
    assert [change.verdict for change in expected] == [Verdict.SLOWER, Verdict.SAME, Verdict.BROKEN]
    monkeypatch.setattr(reader, "_FEW_CASES", 0)
    monkeypatch.delattr(PublishedFile, "record")
    assert changes(old, new) == expected


def test_a_digest_is_passed_over_if_an_older_version_ran_its_case_again(case, written, monkeypatch):
    old, new = written(case(ms=1), name="old.h5"), written(case(ms=2))
    with h5py.File(old) as stale, h5py.File(new, "r+") as file:
        del file["digests"]
        file["digests"] = stale["digests"][()]
    monkeypatch.setattr(reader, "_FEW_CASES", 0)
    assert [change.time_change for change in changes(old, new)] == [1]


def test_merge_and_compare_show_their_progress(case, written, command, tmp_path, monkeypatch):
    path = written(case(block=1), case(block=2))
    monkeypatch.setattr(layout, "_PLAIN_LINE_INTERVAL_S", 0)
    assert "comparing: 50%" in command("compare", path, path)[1]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "\N{BOX DRAWINGS HEAVY HORIZONTAL}" in command("merge", path, "-o", tmp_path / "all.h5")[1]
