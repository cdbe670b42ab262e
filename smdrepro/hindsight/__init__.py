"""The best fixed point in hindsight, against which regret is measured.

`solver.py` proposes points, and `certificate.py` alone decides whether one is good enough.
"""

from smdrepro.hindsight.best_point import best_fixed_point

__all__ = ["best_fixed_point"]
