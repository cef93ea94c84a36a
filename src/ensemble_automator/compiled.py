"""Compiles hot loops with numba: each on its first call, for one signature, and cached on disk."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic


def _type(name: str) -> Any:
    parsed = re.fullmatch(r"(\w+)(?:\[([:,]+)\](!)?)?", name)
    assert parsed, name
    kind, axes, written = parsed.groups()
    scalar = getattr(numba.types, kind)
    return numba.types.Array(scalar, axes.count(":"), "C", readonly=not written) if axes else scalar


def kernel(arguments: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`arguments` are types such as "f8[:,:] i8 b1[:]!". Arrays are C-contiguous, and ! marks those that are written.

    With one signature, the read-only arrays that pandas and Ray hand out need no second compilation. numba renews its
    cache when a kernel's own file changes, so keep the `inline` functions that it calls in that file.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled: Any = None

        def call(*values: Any) -> Any:
            nonlocal compiled
            if compiled is None:
                dispatcher: Any = numba.njit(error_model="numpy", nogil=True)(function)
                with suppress(RuntimeError):  # no folder can be written to, as in a read-only container
                    dispatcher.enable_caching()
                dispatcher.compile(tuple(map(_type, arguments.split())))
                dispatcher.disable_compile()
                compiled = dispatcher
            return compiled(*values)

        return call

    return decorate


inline: Any = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)
# May add in any order, so that sums use vector instructions. The order depends on the length alone.
inline_sum: Any = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc"})

# As `inline_sum`, but compiled once however many callers it has, which keeps a large kernel quick to compile.
subroutine: Any = numba.njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath={"reassoc", "contract"}, _nrt=False
)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Asks the CPU to start loading a memory address. It is only a hint, so any address is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), number(0), number(3), number(1)])

    return numba.void(address), build
