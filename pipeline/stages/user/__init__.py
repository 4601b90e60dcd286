"""From a user's YAML to tensors, launches and references."""
