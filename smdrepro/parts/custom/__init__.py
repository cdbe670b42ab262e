"""Users' own potentials and losses, from plain scalar functions."""
