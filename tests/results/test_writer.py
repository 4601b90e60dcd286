import pickle
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from pipeline.errors import ConfigError, KernelbedError
from pipeline.results.merging import merge
from pipeline.results.reader import open_results
from pipeline.results.record import Verification
from pipeline.results.writer import Recorder

# Records what is not yet finished, and prints each id once `add` has returned. A limit on the size of files stands in
# for a full disk.
RUN = """
import pickle, resource, sys
from pipeline.errors import KernelbedError
from pipeline.results.writer import Recorder
records = pickle.load(open("records", "rb"))
if len(sys.argv) > 1:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
try:
    with Recorder("results.h5", resume=True) as recorder:
        for record in records:
            if record.case not in recorder.finished:
                recorder.add(record)
                print(record.case, flush=True)
                sys.stdin.readline()
except KernelbedError as error:
    sys.exit(str(error))
"""


def start(folder, records, *arguments, stdin=subprocess.PIPE):
    (folder / "records").write_bytes(pickle.dumps(records))
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-B", "-c", RUN, *arguments], cwd=folder, text=True, **pipes)


def killed_after(folder, records):
    with start(folder, records) as run:
        run.stdin.write("\n" * (len(records) - 1))
        run.stdin.flush()
        assert [run.stdout.readline().strip() for _ in records] == [record.case for record in records]
        run.kill()
    (folder / "records").unlink()
    return folder / "results.h5"


def recorded(path):
    with open_results(path) as results:
        return [case.record for case in results]


def test_a_clean_finish_leaves_only_the_file(case, written, tmp_path):
    records = [case(block=1), case(block=2, status="timeout", ms=None, message="slow", warnings=["a", "b"])]
    assert recorded(written(*records)) == records
    assert [left.name for left in tmp_path.iterdir()] == ["results.h5"]


def test_a_run_with_no_cases_leaves_nothing(tmp_path):
    with Recorder(tmp_path / "new/folder/results.h5"):
        pass
    assert not [left.name for left in tmp_path.iterdir()]


def test_ctrl_c_publishes_the_finished_cases(case, tmp_path):
    with pytest.raises(KeyboardInterrupt), Recorder(tmp_path / "results.h5") as recorder:
        recorder.add(case())
        raise KeyboardInterrupt
    assert [left.name for left in tmp_path.iterdir()] == ["results.h5"]
    assert recorded(tmp_path / "results.h5") == [case()]


def test_a_running_sweep_can_be_read_with_its_tensors(case, blob, tmp_path):
    with Recorder(tmp_path / "results.h5") as recorder:
        recorder.add(record := case(tensors={"A": blob(recorder, np.arange(6.0).reshape(2, 3))}))
        with open_results(tmp_path / "results.h5") as results:
            assert results.record(record.case) == record
            assert results.case(record.case).tensors["A"].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_after_kill_9_cases_are_shown_kept_and_resumed(case, written, command, tmp_path):
    records = [case(block=block) for block in range(4)]
    path = killed_after(tmp_path, records[:3])
    status, shown = command("show", path)
    assert status == 0
    assert "3 cases: 3 passed" in shown
    assert "output.resume=true" in shown
    with pytest.raises(ConfigError, match="unfinished run"):
        written(records[3])
    assert recorded(written(records[3], resume=True)) == records
    assert [left.name for left in tmp_path.iterdir()] == ["results.h5"]


def test_a_torn_or_damaged_line_costs_only_its_own_case(case, tmp_path):
    records = [case(block=block) for block in range(4)]
    path, journal = killed_after(tmp_path, records), tmp_path / "results.h5.journal/cases"
    journal.write_bytes(journal.read_bytes().replace(b'BLOCK":1', b'BLOCK":7')[:-40])
    with Recorder(path, resume=True) as recorder:
        assert list(recorder.finished) == [records[0].case, records[2].case]
        recorder.add(records[3])
        assert recorded(path) == [records[0], *records[2:]]
    assert recorded(path) == [records[0], *records[2:]]


def test_kills_while_recording_and_publishing_lose_nothing(case, written, tmp_path):
    records, moments, acknowledged = [case(block=block) for block in range(120)], random.Random(7), set()
    written(records[0])
    for end in range(20, 121, 20):
        with start(tmp_path, records[:end], stdin=subprocess.DEVNULL) as run:
            acknowledged.add(run.stdout.readline().strip())
            time.sleep(moments.uniform(0, 0.1))
            run.send_signal(moments.choice([signal.SIGKILL, signal.SIGINT]))
            acknowledged.update(run.stdout.read().split())
        with open_results(tmp_path / "results.h5") as results:
            assert acknowledged <= set(results.columns["case"])
    with Recorder(tmp_path / "results.h5", resume=True) as recorder:
        for record in records:
            if record.case not in recorder.finished:
                recorder.add(record)
    assert recorded(tmp_path / "results.h5") == records


@pytest.mark.parametrize("room", [3_000, 20_000, 100_000, 400_000])
def test_a_full_disk_is_a_message_and_keeps_the_finished_cases(case, written, tmp_path, room):
    records = [case(block=block) for block in range(200)]
    with start(tmp_path, records, str(room), stdin=subprocess.DEVNULL) as run:
        acknowledged, errors = run.communicate()
    assert run.returncode == 1
    assert errors.startswith("output.path: cannot write results.h5: File too large.")
    assert len(errors.splitlines()) == 1
    with open_results(written(resume=True)) as results:
        assert list(results.columns["case"]) == acknowledged.split() != []
        assert not results.unpublished


def test_a_second_run_is_refused_while_the_first_writes(case, written, tmp_path):
    (tmp_path / "alias.h5").symlink_to("results.h5")
    with Recorder(tmp_path / "results.h5") as recorder:
        recorder.add(case(block=1))
        for name in ("results.h5", "alias.h5"):
            with pytest.raises(ConfigError, match="another run is writing"):
                written(case(block=2), name=name, resume=True)
        recorder.add(case(block=3))
    assert recorded(tmp_path / "results.h5") == [case(block=1), case(block=3)]


@pytest.mark.parametrize(("resume", "message"), [(False, "already exists"), (True, "not an HDF5 file")])
def test_an_existing_file_is_never_overwritten(case, written, tmp_path, resume, message):
    (tmp_path / "results.h5").write_text("a thesis")
    with pytest.raises(ConfigError, match=message):
        written(case(), resume=resume)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a thesis"]


def test_a_file_that_appears_during_the_run_is_not_overwritten(case, tmp_path):
    with pytest.raises(KernelbedError, match="another program"), Recorder(tmp_path / "results.h5") as recorder:
        recorder.add(case())
        (tmp_path / "results.h5").write_text("a thesis")
    assert (tmp_path / "results.h5").read_text() == "a thesis"


@pytest.mark.parametrize("name", ["file/results.h5", "x" * 300 + ".h5", "x" * 250 + ".h5", ".", "loop"])
def test_an_unwritable_path_is_refused_before_anything_runs(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(ConfigError, match=r"^output\.path: "), Recorder(tmp_path / name):
        pytest.fail("the run began")


def test_a_reader_keeps_its_view_while_a_resume_replaces_the_file(case, written):
    with open_results(path := written(case(block=1))) as before:
        written(case(block=2), resume=True)
        assert [found.record for found in before] == [case(block=1)]
    assert len(recorded(path)) == 2


def test_an_edit_supersedes_and_undoing_it_runs_the_case_again(case, written):
    old, new, other = case(source="old", ms=1), case(source="new", ms=3), case(block=2, ms=2)
    written(old, other)
    with open_results(path := written(new, resume=True)) as results:
        assert results.columns["superseded"].tolist() == [True, False, False]
        assert [best.id for best in results.best()] == [other.case]
    with Recorder(path, resume=True) as recorder:
        assert set(recorder.finished) == {new.case, other.case}
        recorder.add(case(source="old", ms=1.5))
    with open_results(path) as results:
        assert results.columns["superseded"].tolist() == [False, False, True]
        assert results.columns["time_ms"].tolist() == [1.5, 2, 3]


def test_replacing_a_case_leaves_the_groups_that_it_shared_with_others(case, written):
    def checked(block, error):
        parts = {"integers": Verification(True), "normal": Verification(True, 0, error)}
        return case(block=block, checksums={"D": str(error)}, verification={"D": Verification(True, parts=parts)})

    path = written(checked(1, 0.5), checked(2, 0.5), checked(1, 0.25), checked(3, 0.5), checked(4, 0.75))
    assert recorded(path) == [checked(1, 0.25), checked(2, 0.5), checked(3, 0.5), checked(4, 0.75)]


def test_merge_keeps_tensors_and_lets_the_later_file_win(case, blob, written, tmp_path):
    with Recorder(tmp_path / "a.h5") as recorder:
        check = Verification(False, tensors={"expected": blob(recorder, np.arange(3.0))}, error_map=[[0, 2]])
        recorder.add(failed := case(block=1, status="incorrect", verification={"D": check}))
        recorder.add(case(block=2, ms=5))
        recorder.add(case(block=3, source="old"))
    merge([tmp_path / "a.h5", written(case(block=2, ms=6), case(block=3, source="new"))], tmp_path / "all.h5")
    with open_results(tmp_path / "all.h5") as results:
        assert results.record(failed.case) == failed
        assert results.tensor(check.tensors["expected"]).tolist() == [0, 1, 2]
        assert results.columns["time_ms"].tolist() == [1, 6, 1, 1]
        assert results.columns["superseded"].tolist() == [False, False, True, False]


def test_a_merge_that_fails_leaves_no_file(case, written, tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.h5"):
        merge([written(case()), tmp_path / "absent.h5"], tmp_path / "all.h5")
    assert [left.name for left in tmp_path.iterdir()] == ["results.h5"]
