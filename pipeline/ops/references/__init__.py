"""The references that a user can hold a kernel to."""
