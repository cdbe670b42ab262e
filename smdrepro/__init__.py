"""Compiled stochastic mirror descent. `docs/api.md` is the guide, and `api.py` lists the names.

They are loaded when the first is used, so that the command can start before Numba has.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from smdrepro.api import *  # noqa: F403
    from smdrepro.api import __all__ as __all__
else:

    def __getattr__(name: str) -> Any:
        is_special = name.startswith("__") and name != "__all__"
        if is_special or importlib.util.find_spec(f"smdrepro.{name}"):
            raise AttributeError(f"module 'smdrepro' has no attribute {name!r}")
        api = importlib.import_module("smdrepro.api")
        globals().update(
            {public: getattr(api, public) for public in api.__all__}, __all__=api.__all__
        )
        if name not in globals():
            raise AttributeError(f"module 'smdrepro' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
