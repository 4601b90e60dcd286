# Normal, with init.mean and init.stddev.
kind: normal
