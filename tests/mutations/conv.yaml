# Every check is left at its default. The test gives one tensor the role output, and the launch its extent.
problem: {pad: [1, 2], stride: [2, 1], dilation: [2, 1]}

tensors:
  x: {dtype: bf16, extent: [2, 7, 5, 8], layout: nchw}
  w: {dtype: bf16, extent: [6, 3, 3, 4]}
  y: {dtype: bf16, extent: [2, 3, 7, 6]}
  shift: {dtype: f32, extent: 6}

kernel:
  source: conv.cu
  entry: conv
  params: {bug: 0, written: 2}
  defines: []
  args:
    - bug
    - written
    - x
    - w
    - y
    - shift
    - {struct: [{s32: 1}, {s32: 2}]}
    - {struct: [{s32: 2}, {s32: 1}]}
    - {struct: [{s32: 2}, {s32: 1}]}

verify:
  conv: {x: x, w: w, y: y}
