"""Compiled code. `docs/architecture.md` explains packs, teams and formulas."""
