"""Carry out a checked plan: on the CPU's threads, on a GPU, or through an executor."""
