"""Constraint sets with their Bregman projections, one in each file."""
