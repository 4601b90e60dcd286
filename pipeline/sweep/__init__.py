"""Many cases: workers, resume, search and launchers."""
