"""Potentials ψ, one in each file."""
