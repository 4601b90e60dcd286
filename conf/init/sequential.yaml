# init.start + init.delta * (logical index).
kind: sequential
