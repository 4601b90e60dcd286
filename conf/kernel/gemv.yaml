# A few vectors times a matrix, at the speed of memory.
builtin: gemv
params: {}  # tunables; those left out are chosen by rule
