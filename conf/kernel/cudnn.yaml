# cuDNN itself, as the kernel under test.
builtin: cudnn
