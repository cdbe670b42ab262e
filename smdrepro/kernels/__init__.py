"""The algorithm: the mirror step, the time loop, and what the loop records."""
