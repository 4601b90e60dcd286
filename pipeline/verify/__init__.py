"""Passes, references, allowances, and explaining a failure."""
