problem: {blocks: 4, chosen: 0}
tensors:
  x: {dtype: f32, extent: [128 * blocks], init: {min: -1, max: 1}}
  y: {dtype: f32, extent: [128 * blocks], role: output}
  w: {dtype: f32, extent: [128 * blocks], role: workspace}
  flags: {dtype: u32, extent: [512], role: workspace, init: {value: chosen}}
kernel: {source: block.cu, entry: right_barrier, grid: blocks, block: 128, args: [x, y, w, flags]}
verify: {expect: {y: x}}
