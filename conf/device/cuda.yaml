# A GPU, or an error that says why there is none.
kind: cuda
