import os

import numpy as np
import pytest

from pipeline.compiler import sources
from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.compiler.sources import source_files
from pipeline.errors import ConfigError

KERNEL = "__global__ void k(int* x) { *x = VALUE; }\n"


def names(build):
    return [path.name for path in source_files(build)]


def test_local_headers_are_listed_once_and_toolkit_headers_and_comments_are_not(write):
    write('#pragma once\n#include "../b.h"', "sub/a.h"), write('#pragma once\n#include "sub/a.h"', "b.h")
    write("", "commented.h"), write("", "inc/angled.h"), write("", "forced.h")
    source = write(
        '#include <cuda_fp16.h>\n # include "sub/a.h" // why\n/*\n#include "commented.h"\n*/\n#include<angled.h>'
    )
    build = Build(source, "k", include_dirs=(source.parent / "inc",), force_include=(source.parent / "forced.h",))
    assert names(build) == ["k.cu", "forced.h", "a.h", "angled.h", "b.h"]


@pytest.mark.parametrize(
    ("text", "defines"),
    [
        ("#include HEADER", (("HEADER", '"../values/two.h"'),)),
        ('#include "choice.h"\n#include CHOICE', ()),
        ("#define QUOTE(x) #x\n#define FILE(x) QUOTE(x)\n#include FILE(../values/NAME.h)", (("NAME", "two"),)),
        ('#if __has_include("../values/two.h") && !__has_include("none.h")\n#include "../values/two.h"\n#endif', ()),
    ],
)
def test_includes_through_macros_are_followed(host, write, execute, text, defines):
    write("#define VALUE 2", "values/two.h"), write('#define CHOICE "../values/two.h"', "src/choice.h")
    build = Build(write(f"{text}\n{KERNEL}", "src/k.cu"), "k", defines)
    assert "two.h" in names(build)
    assert execute(host, build, np.zeros(1, np.int32)) == 2


@pytest.mark.parametrize("clock_ns", [0, 2_000_000_000])
def test_an_edit_of_the_same_size_and_date_is_seen(write, monkeypatch, clock_ns):
    monkeypatch.setattr(sources, "_COARSEST_CLOCK_NS", clock_ns)
    header, build = write("#define VALUE 1", "a.h"), Build(write(f'#include "a.h"\n{KERNEL}'), "k")
    source_files(build)
    before = header.stat()
    while header.stat().st_ctime_ns == before.st_ctime_ns:
        header.write_text("#define VALUE 2")
        if clock_ns:
            break
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source_files(build)[header] == "#define VALUE 2"


def test_a_new_file_that_shadows_a_header_is_seen(write, monkeypatch):
    monkeypatch.setattr(sources, "_COARSEST_CLOCK_NS", 0)
    far = write("", "inc/a.h")
    build = Build(write('#include "a.h"'), "k", include_dirs=(far.parent,))
    assert far in source_files(build)
    near = write("", "a.h")
    assert list(source_files(build))[1:] == [near]


def test_a_link_that_is_pointed_at_another_folder_is_seen(write, monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "_COARSEST_CLOCK_NS", 0)
    build, link = Build(write("#include <a.h>"), "k", include_dirs=(tmp_path / "current",)), tmp_path / "current"
    for header in (write("", "old/a.h"), write("", "new/a.h")):
        link.unlink(missing_ok=True)
        link.symlink_to(header.parent)
        assert list(source_files(build))[1:] == [header]


def test_the_text_that_was_read_is_compiled_and_the_next_run_sees_the_edit(hopper, write):
    write("typedef int T;", "a.h")
    build = Build(write('#include "a.h"\n__global__ void k(T) {}'), "k")
    read = source_files(build)
    write("typedef float T;", "a.h")
    assert compile_kernel(build, hopper, read).parameters[0].type_name == "int"
    assert compile_kernel(build, hopper).parameters[0].type_name == "float"


def test_a_file_as_windows_saves_it_runs(device, write, execute):
    write("// größer\r\n#define VALUE \\\r\n  5".encode("latin-1"), "a folder/in c/h 1.h")
    source = write(f'\ufeff#include "in c\\h 1.h" /* 日本語 */\n{KERNEL}'.replace("\n", "\r\n"), "a folder/ké y.cu")
    assert execute(device, Build(source, "k"), np.zeros(1, np.int32)) == 5


def test_a_file_that_cannot_be_a_source_is_refused_with_the_cause(write, tmp_path):
    huge = write("", "huge.cu")
    os.truncate(huge, 17 << 20)
    for path, cause in (
        (tmp_path / "absent.cu", "no such file"),
        (tmp_path, "no such file"),
        (write(KERNEL.encode("utf-16")), "UTF-16"),
        (huge, "16 MiB"),
    ):
        with pytest.raises(ConfigError, match=f"{path.name}: .*{cause}"):
            source_files(Build(path, "k"))
