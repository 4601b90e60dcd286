from pipeline.compiler.program import Build
from pipeline.compiler.sources import source_files
from pipeline.sweep.compilers import Compilers


def test_a_kernel_that_another_run_trimmed_from_the_cache_is_compiled_again(hopper, write, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBED_CACHE", str(tmp_path / "cache"))
    build = Build(write("__global__ void k() {}"), "k")
    compilers = Compilers(lambda _: None)
    try:
        compilers.submit(build, hopper, source_files(build)).result().path.unlink()
        assert compilers.submit(build, hopper, source_files(build)).result().path.exists()
    finally:
        compilers.stop()
        compilers.join()
