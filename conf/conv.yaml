# The default convolution. Its sections replace those of config.yaml when kernel= names a convolution.
problem:
  n: 2  # images
  h: 28  # their height
  w: 28  # their width
  c: 64  # channels of X
  k: 64  # filters, and channels of Y
  r: 3  # a filter's height
  s: 3  # its width
  pad: 0  # zeros on each side; this and the next two are one number, or [h, w]
  stride: 1
  dilation: 1
  groups: 1  # c for a depthwise convolution
  direction: fprop  # the output is Y; dgrad: X; wgrad: W
  alpha: 1
  beta: 0  # with another, the input C has the output's extent
  accumulator: null  # null: f32, or f64 or s32 as the inputs need

tensors:  # tensors= gives the inputs the types of A and B, and the output that of C
  X: {layout: nhwc}  # n, h, w, c
  W: {layout: nhwc}  # k, r, s, c / groups
  Y: {layout: nhwc}  # n, p, q, k
