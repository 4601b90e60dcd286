# A convolution with no tiles, for narrow groups.
builtin: conv2d_direct
params: {}  # tunables; those left out are chosen by rule
