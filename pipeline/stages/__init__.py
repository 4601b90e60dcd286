"""One case: its plan, and the steps that a worker takes it through."""
