"""Using a kernel outside the bed: on a caller's arrays and stream, or as a file."""
