import sys
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from pipeline.stages.reads import Reads


@pytest.mark.parametrize("has_prefix", [False, True])
def test_bytecode_stands_for_its_source_wherever_it_is_kept(tmp_path, monkeypatch, has_prefix):
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / "elsewhere") if has_prefix else None)
    (source := tmp_path / "helper.py").write_text("")
    (bytecode := Path(cache_from_source(str(source)))).parent.mkdir(parents=True)
    bytecode.write_bytes(b"")
    with (reads := Reads()).noting():
        bytecode.read_bytes()
    assert list(reads.digests([], [], tmp_path)) == [source]
