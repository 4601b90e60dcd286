# The operations that have built-in kernels: the name under `verify`, and the keys that a config may give it.
gemm: pipeline.operations.gemm.keys:KEYS
conv: pipeline.operations.conv.keys:KEYS
