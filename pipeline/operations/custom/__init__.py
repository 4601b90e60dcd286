"""A user's own operation: its tensors, kernel and references, all from the config."""
