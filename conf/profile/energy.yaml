# The energy of one run, on a GPU.
counters: false
energy: true
