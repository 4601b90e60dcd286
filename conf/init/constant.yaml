# init.value everywhere.
kind: constant
