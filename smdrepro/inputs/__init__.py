"""Check and convert the arguments of a call, once."""
