# Ones on the diagonal, zeros elsewhere.
kind: identity
