"""What is computed, and planning a case of it."""
