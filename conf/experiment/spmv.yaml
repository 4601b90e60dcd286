# Structured input from a Python function, and a Python function as the reference.
problem: {rows: 1000, cols: 1500, nonzeros: 40000}

tensors:
  starts: {dtype: s32, extent: [rows + 1], init: {kind: function, function: "../../kernels/examples/spmv.py:starts"}}
  columns: {dtype: s32, extent: [nonzeros], init: {kind: integers, min: 0, max: cols - 1}}
  values: {dtype: f32, extent: [nonzeros]}
  x: {dtype: f32, extent: [cols]}
  y: {dtype: f32, extent: [rows], role: output}

kernel:
  source: ../../kernels/examples/spmv.cu
  entry: spmv
  params: {warps: 4}
  defines: []
  block: 32 * warps
  grid: ceil_div(rows, warps)
  args: [rows, starts, columns, values, x, y]

verify:
  function: ../../kernels/examples/spmv.py:reference

timing:
  flops: 2 * nonzeros
