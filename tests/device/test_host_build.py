import os

import pytest

from pipeline.device.host.build import interpreter_library
from pipeline.errors import KernelbedError


def test_a_broken_cxx_compiler_is_not_blamed_on_the_kernel(monkeypatch):
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(KernelbedError, match="cannot build the host runtime") as error:
        interpreter_library()
    assert type(error.value) is KernelbedError


def test_a_missing_cxx_compiler_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(KernelbedError, match=r"no C\+\+ compiler was found\. Install g\+\+"):
        interpreter_library()


def test_a_build_that_is_killed_goes_on_from_where_it_was_and_is_then_kept(write, monkeypatch, tmp_path):
    log, fails = tmp_path / "log", write("", "fails")
    script = f"""#!/bin/sh
        case "$*" in *library.cpp*) [ -e {fails} ] && kill -9 $$;; esac
        echo "$*" >> {log}
        for output; do :; done
        echo "$*" > "$output"
    """
    write(script, "cxx").chmod(0o755)
    monkeypatch.setenv("CXX", os.fspath(tmp_path / "cxx"))
    monkeypatch.setenv("KERNELBED_CACHE", os.fspath(tmp_path / "cache"))
    with pytest.raises(KernelbedError, match="did not finish"):
        interpreter_library()
    fails.unlink()
    assert interpreter_library() == interpreter_library()
    assert [log.read_text().count(word) for word in ("parser.cpp", "library.cpp", "-shared")] == [1, 1, 1]
