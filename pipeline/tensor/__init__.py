"""Element types, layouts and tensor references. NumPy only."""
