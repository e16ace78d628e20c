"""Asking the processor for memory that a kernel will soon need, so that its waits overlap."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_READ, _KEEP_CLOSE, _DATA = 0, 3, 1


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: object, array: Any, index: Any) -> tuple[Any, Any]:
    """`prefetch(array, index)`, in a kernel. It is only a hint, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(start, [offset]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(each) for each in (_READ, _KEEP_CLOSE, _DATA)]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(each.type for each in hints)])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, *hints])
        return context.get_dummy_value()

    return types.void(array, index), generate
