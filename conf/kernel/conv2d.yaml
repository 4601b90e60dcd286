# The best built-in convolution for this device and problem.
builtin: conv2d
params: {}  # tunables; those left out are chosen by rule
