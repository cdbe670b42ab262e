"""Compile formulas only as far as LLVM IR, since they are always inlined into a kernel.

Numba would optimise each one and generate its machine code, again at every level of nesting.
That took a third of the compile time.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._codegen_for_callers = SimpleNamespace(set_env=lambda name, environment: None)

    @property
    def codegen(self) -> Any:
        """With no machine code, there is no global in which to store the environment."""
        return getattr(self, "_codegen_for_callers", self._codegen)


class LinkOnlyCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
