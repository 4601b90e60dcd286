# One launch, for an outside profiler such as Nsight Compute.
enabled: true
mode: once
