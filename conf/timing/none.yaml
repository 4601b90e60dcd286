# No timing.
enabled: false
