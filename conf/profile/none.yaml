# Nothing is measured but time.
counters: false
energy: false
