# A convolution of any type and options, on any device.
builtin: conv2d_tiled
params: {}  # tunables; those left out are chosen by rule
