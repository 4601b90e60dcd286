import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_calls_reach_the_driver_on_the_callers_stream_and_never_wait(results_of, tmp_path):
    library = tmp_path / "libcuda.so.1"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", HERE / "driver.cpp", "-o", library], check=True
    )
    done = subprocess.run(
        [sys.executable, HERE / "stand_in_gpu.py", library, results_of("gather.yaml")],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    one_tile, split, gather = done.stdout.splitlines()
    assert one_tile == "launch"
    assert split in ("launch", "zero launch")  # as the schedule has counters
    assert gather == "zero launch zero launch launch copy copy launch"
