import random
import subprocess
import sys

import h5py
import numpy as np
import pytest

from pipeline.errors import ConfigError, KernelbedError
from pipeline.results.reader import open_results
from pipeline.results.record import StoredTensor, Verification
from pipeline.results.writer import Recorder


def test_the_summary_is_a_data_frame_and_a_case_is_found_by_a_prefix(case, written):
    with open_results(written(case(m=8, ms=2), wanted := case(m=16, ms=3))) as results:
        assert results.summary.set_index("problem.m")["time_ms"].to_dict() == {8: 2, 16: 3}
        found = results.case(wanted.case[:6].upper())
        assert found.config == {"problem": {"m": 16}}
        assert np.median(found.samples["samples_ms"]) == 3
        with pytest.raises(ConfigError, match="2 cases have an id"):
            results.case("")
        with pytest.raises(ConfigError, match="no case has the id zz"):
            results.case("zz")


def test_show_loads_no_heavy_library(case, written):
    code = "import sys; from pipeline.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, "show", written(case())], capture_output=True, text=True)
    assert "h5py" in printed.stdout.split()
    assert not {"cuda", "hydra", "pandas", "plotly", "ml_dtypes"} & set(printed.stdout.split())


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
        del file["summary"]


def foreign(path):
    with h5py.File(path, "w") as file:
        file["weights"] = [1, 2]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer kernelbed, in format version 2"),
        (foreign, "not a kernelbed results file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:20]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_text("m,n,k"), "not an HDF5 file"),
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.unlink() or path.mkdir(), "is a folder"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_own_message(case, written, command, spoil, message):
    spoil(path := written(case()))
    for words in (["show", path], ["compare", path, path], ["export", path, "-o", f"{path}.csv"], ["report", path]):
        status, printed = command(*words)
        assert status == 2
        assert printed.startswith(f"error: {path}: ")
        assert message in printed


def test_a_damaged_structure_is_a_message(case, written, command):
    record = case(checksums={"D": "1"}, verification={"D": Verification(True)})
    path = written(record)
    whole = path.read_bytes()
    headers = [at for at in range(len(whole)) if whole.startswith(b"OHDR", at)]
    statuses = set()
    for at in random.Random(0).sample(headers, 20):
        path.write_bytes(whole[: at + 10] + bytes([whole[at + 10] ^ 0xFF]) + whole[at + 11 :])
        status, printed = command("show", path, "--case", record.case)
        assert status == 0 or "damaged" in printed
        statuses.add(status)
    assert 2 in statuses


def external_link(group, secret):
    group["config"] = h5py.ExternalLink(secret, "text")


def soft_link(group, secret):
    group.file["door"] = h5py.ExternalLink(secret, "/")
    group["config"] = h5py.SoftLink("/door/text")


def external_storage(group, secret):
    group.create_dataset("config", (8,), "u1", external=[(secret, 0, 8)])


def virtual_dataset(group, secret):
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource(secret, "numbers", (2,))
    group.create_virtual_dataset("config", layout)


@pytest.mark.parametrize("lead_out", [external_link, soft_link, external_storage, virtual_dataset])
def test_nothing_outside_the_file_is_read(case, written, command, tmp_path, lead_out):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other.update(text="private words", numbers=[1, 2])
    with h5py.File(path := written(record := case()), "r+") as file:
        del file["cases"][record.case]["config"]
        lead_out(file["cases"][record.case], str(tmp_path / "other.h5"))
    status, printed = command("show", path, "--case", record.case)
    assert status == 2
    assert "not followed" in printed or "another file" in printed


def test_a_blob_name_cannot_lead_out_of_the_journal(case, tmp_path):
    (tmp_path / "private").write_bytes(b"1234")
    with pytest.raises(KernelbedError, match="lacks 1 case"), Recorder(tmp_path / "r.h5") as recorder:
        (recorder.blob_folder / "abc").symlink_to(tmp_path / "private")
        tensors = {name: StoredTensor(name, "u8", "uint8", (4,)) for name in ("../../private", "abc")}
        recorder.add(record := case(tensors=tensors))
        with open_results(tmp_path / "r.h5") as results:
            for name in tensors:
                with pytest.raises(ConfigError, match="not one of this folder's blobs"):
                    results.case(record.case).tensors[name]


def test_a_config_is_only_data(case, written, tmp_path):
    record = case()
    record.config = f"!!python/object/apply:os.mkdir ['{tmp_path}/made']"
    with open_results(written(record)) as results, pytest.raises(ConfigError, match="not plain YAML"):
        _ = results.case(record.case).config
    assert not (tmp_path / "made").exists()


def test_a_loop_of_groups_ends(case, written, command):
    with h5py.File(path := written(record := case(verification={"D": Verification(True)})), "r+") as file:
        check = file["cases"][record.case]["verification/D"]
        check["again"] = check
    assert "form a loop" in command("show", path, "--case", record.case)[1]
