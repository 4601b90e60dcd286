# Counters and energy.
counters: true
energy: true
