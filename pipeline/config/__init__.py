"""From files and overrides to a typed config."""
