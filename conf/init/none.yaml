# Inputs are not filled.
kind: none
