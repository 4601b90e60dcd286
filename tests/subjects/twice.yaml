problem: {rows: 5, cols: 12, T: f32}
tensors:
  x: {dtype: "${problem.T}", extent: [rows, cols]}
  y: {dtype: "${problem.T}", extent: [rows, cols], role: output}
kernel: {python: "functions.py:in_place", params: {factor: 2}}
verify: {expect: {y: 2 * x}}
timing: {samples: 4, warmup: 1}
