# Uniform from init.min to init.max.
kind: uniform
