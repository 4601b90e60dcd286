"""How long it takes to choose a built-in GEMM's tunables for a new problem, on this CPU, for an H100."""

from dataclasses import replace
from random import Random
from time import perf_counter

import numpy as np
from cost_models import MODELS
from fit_costs import problem_of, random_problems

from pipeline.device.host.device import host_facts
from pipeline.operations.gemm.choose import plan_builtin

H100 = replace(host_facts("sm_90"), kind="cuda", sm_count=132, l2_bytes=50 << 20, clock_hz=1.98e9, bandwidth=3.35e12)


def main() -> None:
    for name, model in MODELS.items():
        times = []
        for problem in [problem_of(each, H100) for each in random_problems(model, 150, Random(0))]:
            start = perf_counter()
            plan_builtin(model.kernel, problem, H100, {})
            times.append(1e3 * (perf_counter() - start))
        print(f"{name:8}a median of {np.median(times):.1f} ms, and 9 in 10 within {np.percentile(times, 90):.1f}")


if __name__ == "__main__":
    main()
