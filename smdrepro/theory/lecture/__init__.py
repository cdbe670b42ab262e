"""Test problems and reference formulas for Abernethy's lecture on SGD and mirror descent."""
