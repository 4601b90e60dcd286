"""The portable GEMMs, which share one main loop."""
