"""What a compiled loop needs in order to wait for another thread."""

from typing import Any

import numba
from llvmlite import binding, ir

from smdrepro.simd.memory import Memory
from smdrepro.simd.packs import call_llvm, for_symbols
from smdrepro.simd.symbols import INT64, WRITING, Symbol

# The clock and the pause are x86's. As plain Python, threads would not share their vectors.
CAN_SPIN = binding.get_process_triple().startswith("x86_64") and not numba.config.DISABLE_JIT


@for_symbols(lambda pointer: Symbol(WRITING.builder.load_atomic(pointer.llvm, "acquire", 8)))
def load_shared(memory: Memory) -> Any:
    """An int64 that another thread stores. All that it wrote before that is then visible too."""
    return memory[0]


@for_symbols(lambda pointer, x: WRITING.builder.store_atomic(x.llvm, pointer.llvm, "release", 8))
def store_shared(memory: Memory, x: Any) -> None:
    memory[0] = x


def pause() -> None:
    """Idle for some tens of nanoseconds."""
    if CAN_SPIN:
        call_llvm("llvm.x86.sse2.pause", ir.VoidType())


def clock() -> Any:
    """It ticks a few times a nanosecond."""
    return Symbol(call_llvm("llvm.readcyclecounter", INT64)) if CAN_SPIN else 0
