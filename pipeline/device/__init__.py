"""Devices, the compiler, launches and memory."""
