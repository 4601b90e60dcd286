operation: doubling.py:Doubling
instruments: [doubling.py:Spread]
problem: {n: 64, numpy_factor: 2}
init: {kind: sequential}
kernel: {source: doubling.cu, entry: scale, params: {FACTOR: 2}, grid: 1, block: n, args: [x]}
timing: {samples: 3}
device: {kind: host}
