# The GPU if there is one, else the host.
kind: auto
