"""The poster's MNIST experiment: the digits, the network, and the table of divergences."""

from smdrepro.mnist.digits import Digits, load_digits
from smdrepro.mnist.table import Table, train_table
from smdrepro.mnist.training import Recipe, Trained

__all__ = ["Digits", "Recipe", "Table", "Trained", "load_digits", "train_table"]
