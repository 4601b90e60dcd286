import pytest
from omegaconf import OmegaConf


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="work/experiment.yaml"):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return write


@pytest.fixture
def resolver():
    names = []
    yield lambda name, function: names.append(name) or OmegaConf.register_new_resolver(name, function)
    for name in names:
        OmegaConf.clear_resolver(name)
