import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import pytest

from pipeline.cli.main import main
from pipeline.config.request import load_request

HERE = Path(__file__).parent


@dataclass
class Bed:
    """Runs scale.yaml in a folder of the test's own."""

    experiment: Path
    path: Path

    def words(self, *words):
        return ["-m", str(self.experiment), f"output.path={self.path}", *words]

    def sweep(self, *words):
        return main(self.words(*words))

    def command(self, *words):
        return [sys.executable, "-m", "pipeline", *self.words(*words)]

    def request(self, *words):
        return load_request(self.experiment, words, multirun=True)

    def copy_experiment(self, name="copy"):
        folder = self.path.with_name(name)
        folder.mkdir()
        for file in HERE.glob("scale.*"):
            shutil.copy(file, folder)
        self.experiment = folder / "scale.yaml"

    def stage(self, name, **options):
        """The override that puts a function of unruly.py before the usual stages."""
        stages = [{"_target_": f"unruly.{name}", **options}, *self.request().base.stages]
        return "stages=" + json.dumps(stages, separators=(",", ":")).replace('"', "")

    def log(self):
        return Path("log").read_text().split()

    def column(self, name):
        with h5py.File(self.path) as file:
            column = file["summary"][name]
            return (column.asstr() if column.dtype.kind == "O" else column)[()].tolist()

    def cases(self):
        """Each case's status and checksums, by its id."""
        with h5py.File(self.path) as file:
            return {
                case: (group.attrs["status"], dict(group["checksums"].attrs)) for case, group in file["cases"].items()
            }


@pytest.fixture
def bed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bed(HERE / "scale.yaml", tmp_path / "results.h5")
