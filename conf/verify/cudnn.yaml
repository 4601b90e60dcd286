# A convolution is checked against cuDNN.
enabled: true
references: [cudnn]
