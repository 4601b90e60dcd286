# Why the kernel takes its time: the GPU's counters, or the host device's.
counters: true
energy: false
