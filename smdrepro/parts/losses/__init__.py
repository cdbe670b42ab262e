"""Losses ℓ(prediction, target), one in each file."""
