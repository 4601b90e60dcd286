# A convolution by TMA and wgmma, for Hopper.
builtin: conv2d_hopper
params: {}  # tunables; those left out are chosen by rule
