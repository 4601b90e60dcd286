# The L2 cache is emptied before each sample.
enabled: true
mode: cold
