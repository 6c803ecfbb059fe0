"""Making Triton's interpreter run the kernels of vllm-ascend, in Triton 3.6 and in triton-ascend 3.2.

As it comes, the interpreter computes on the bits of a bfloat16 as if they were an integer, gives a comparison
the type of its operands, wants sizes that are powers of two, and lacks triton-ascend's additions to the
language. Import this module only where Triton is installed.
"""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

Put = Callable[[Any, str, Any], None]
"""A function like `setattr`. A caller that wants to undo the mends gives one that remembers."""

Handle = interpreter.TensorHandle
_BUILDER = interpreter.InterpreterBuilder


def _tensor(data: Any, dtype: Any) -> Any:
    """The interpreter holds a scalar as an array of one element."""
    shape = list(np.shape(data))
    return tl.tensor(Handle(np.atleast_1d(data), dtype), tl.block_type(dtype, shape) if shape else dtype)


def _plain(value: Any) -> Any:
    if isinstance(value, tl.tensor):
        return value.handle.data if value.type.is_block() else value.handle.data.reshape(())
    return value.value if isinstance(value, tl.constexpr) else value


def _window(offsets: Sequence[Any], sizes: Sequence[Any], strides: Sequence[Any]) -> tuple[slice, ...]:
    numbers = ([int(_plain(number)) for number in row] for row in zip(offsets, sizes, strides, strict=True))
    return tuple(slice(start, start + size * step, step) for start, size, step in numbers)


def _extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    return _tensor(_plain(ful)[_window(offsets, sizes, strides)].copy(), ful.dtype)


def _insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    data = _plain(ful).copy()
    data[_window(offsets, sizes, strides)] = _plain(sub)
    return _tensor(data, ful.dtype)


def _get_element(src: Any, indice: Sequence[Any]) -> Any:
    return _tensor(_plain(src)[tuple(int(_plain(index)) for index in indice)], src.dtype)


def _gather(src: Any, index: Any, axis: Any) -> Any:
    return _tensor(np.take_along_axis(_plain(src), _plain(index), _plain(axis)), src.dtype)


def _sort(values: Any, dim: Any = -1, descending: Any = False) -> Any:
    axis = -1 if _plain(dim) is None else _plain(dim)
    rising = np.sort(_plain(values), axis)
    return _tensor(np.flip(rising, axis).copy() if _plain(descending) else rising, values.dtype)


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(first: Any, *rest: Any) -> Any:
        data = function(_plain(first), *map(_plain, rest))
        if data.dtype == np.bool_:
            return _tensor(data, tl.int1)
        return _tensor(data.astype(first.handle.data.dtype), first.dtype)

    return apply


EXTENSIONS: Mapping[str, Callable[..., Any]] = {
    "insert_slice": _insert_slice,
    "extract_slice": _extract_slice,
    "get_element": _get_element,
    "gather": _gather,
    "sort": _sort,
    # These only advise the compiler.
    "compile_hint": lambda *_, **__: None,
    "multibuffer": lambda *_, **__: None,
    "scope": lambda *_, **__: contextlib.nullcontext(),
    "nearbyint": _elementwise(np.rint),
    "rint": _elementwise(np.rint),
    "isnan": _elementwise(np.isnan),
    "isinf": _elementwise(np.isinf),
    "log1p": _elementwise(np.log1p),
    "expm1": _elementwise(np.expm1),
    "tanh": _elementwise(np.tanh),
    "pow": _elementwise(np.power),
}


def _bits(values: Any) -> Any:
    """The bits of the nearest bfloat16. Ties go to the even one."""
    wide = np.ascontiguousarray(values, np.float32).view(np.uint32)
    nearest = (wide + (0x7FFF + ((wide >> 16) & 1))) >> 16
    return np.where(np.isnan(values), 0x7FC0, nearest).astype(np.uint16)


def _values(bits: Any) -> Any:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _handle(data: Any, dtype: Any) -> Any:
    return Handle(_values(_bits(data)) if dtype == tl.bfloat16 else data, dtype)


def _stored(handle: Any) -> Any:
    """The value as memory holds it."""
    return Handle(_bits(handle.data), tl.uint16) if handle.dtype == tl.bfloat16 else handle


def _hold_bfloat16_as_float32(put: Put) -> None:
    """Arithmetic then works as it is. Memory and bit casts see 16 bits, and results are rounded to them."""
    numpy_type, cast, convert = interpreter._get_np_dtype, _BUILDER.cast_impl, _BUILDER.create_fp_to_fp
    load, store, bitcast = _BUILDER.create_masked_load, _BUILDER.create_masked_store, _BUILDER.create_bitcast
    absolute = _BUILDER.create_fabs

    def held_as(dtype: Any) -> Any:
        return np.dtype(np.float32) if dtype.scalar == tl.bfloat16 else numpy_type(dtype)

    def widening(original: Callable[..., Any]) -> Callable[..., Any]:
        def change(builder: Any, source: Any, dtype: Any, *rest: Any) -> Any:
            source = Handle(source.data, tl.float32) if source.dtype == tl.bfloat16 else source
            if dtype.scalar != tl.bfloat16:
                return original(builder, source, dtype, *rest)
            return _handle(original(builder, source, tl.float32, *rest).data, tl.bfloat16)

        return change

    def loading(builder: Any, pointers: Any, mask: Any, other: Any, *rest: Any) -> Any:
        if pointers.get_element_ty() != tl.bfloat16:
            return load(builder, pointers, mask, other, *rest)
        to_bits = Handle(pointers.data, tl.pointer_type(tl.uint16))
        bits = load(builder, to_bits, mask, None if other is None else _stored(other), *rest)
        return Handle(_values(bits.data), tl.bfloat16)

    def reinterpreting(builder: Any, source: Any, dtype: Any) -> Any:
        if dtype.scalar == tl.bfloat16:
            return Handle(_values(_stored(source).data.view(np.uint16)), tl.bfloat16)
        return bitcast(builder, _stored(source), dtype)

    put(interpreter, "_get_np_dtype", held_as)
    put(interpreter, "_validate_np_data_size", lambda *_: True)
    put(_BUILDER, "get_bf16", lambda _, value: _handle(np.array([value], np.float32), tl.bfloat16))
    put(_BUILDER, "cast_impl", widening(cast))
    put(_BUILDER, "create_fp_to_fp", widening(convert))
    put(_BUILDER, "create_masked_load", loading)
    put(_BUILDER, "create_masked_store", lambda b, to, value, *rest: store(b, to, _stored(value), *rest))
    put(_BUILDER, "create_bitcast", reinterpreting)
    put(
        _BUILDER,
        "create_fabs",
        lambda b, x: Handle(np.abs(x.data), x.dtype) if x.dtype == tl.bfloat16 else absolute(b, x),
    )


def _typed(data: Any, dtype: Any) -> Any:
    """NumPy widens some results, and a store would then write too many bytes."""
    return _handle(data.astype(interpreter._get_np_dtype(dtype), copy=False), dtype)


def _binary(_builder: Any, left: Any, right: Any, function: Callable[..., Any]) -> Any:
    data = function(left.data, right.data)
    return Handle(data, tl.int1) if data.dtype == np.bool_ else _typed(data, left.dtype.scalar)


def _reduced(_operation: Any, data: Any, dtype: Any) -> Any:
    return _tensor(np.asarray(data).astype(interpreter._get_np_dtype(dtype), copy=False), dtype.scalar)


def _arange(start: Any, end: Any, **_builder: Any) -> Any:
    return _tensor(np.arange(int(_plain(start)), int(_plain(end)), dtype=np.int32), tl.int32)


def mend(put: Put = setattr) -> None:
    """Mend the interpreter. `interpret_language` must follow."""
    if getattr(interpreter, "_ascend_mended", False):
        return
    put(interpreter, "_ascend_mended", True)
    _hold_bfloat16_as_float32(put)
    put(_BUILDER, "binary_op", _binary)
    put(_BUILDER, "ternary_op", lambda _, a, b, c, f: _typed(f(a.data, b.data, c.data), c.dtype.scalar))
    put(_BUILDER, "get_int1_ty", lambda _: tl.int1)
    # triton-ascend's own `%` and `tanh` ask the builder for these.
    put(_BUILDER, "create_mod", lambda builder, left, right: _binary(builder, left, right, np.fmod))
    put(_BUILDER, "create_tanh", lambda builder, value: builder.unary_op(value, np.tanh))
    put(interpreter.ReduceOps.__base__, "to_tensor", _reduced)
    put(tl.core, "validate_block_shape", lambda shape: int(np.prod([_plain(size) for size in shape])))


def interpret_language(put: Put = setattr) -> None:
    """Make `triton.language` compute. This changes `tl`, its `core`, `math`, `tensor` and `dtype`."""
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    put(tl, "arange", _arange)
    put(tl.core, "arange", _arange)
    # Triton calls int() on an array of one element, which NumPy 2.4 refuses.
    put(tl.tensor, "__index__", lambda self: int(self.handle.data.item()))


_rewritten: dict[Callable[..., Any], Callable[..., Any]] = {}


def rewritten(function: Callable[..., Any]) -> Callable[..., Any]:
    """The interpreter's form of a kernel's Python function."""
    if function not in _rewritten:
        _rewritten[function] = interpreter.InterpretedFunction(function).rewrite()
    return _rewritten[function]


def _argument(value: Any) -> Any:
    """An argument as the compiler would type it."""
    if isinstance(value, bool):
        return _tensor(np.bool_(value), tl.int1)
    if isinstance(value, float):
        return _tensor(np.float32(value), tl.float32)
    return interpreter._implicit_cvt(value)


def bind(function: Callable[..., Any], grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Return a function that runs this launch, on the memory at the arguments' addresses."""
    signature = inspect.signature(function)
    # The other keywords are options for the compiler, such as `num_warps` and `multibuffer`.
    bound = signature.bind(*args, **{key: kwargs[key] for key in kwargs if key in signature.parameters})
    bound.apply_defaults()
    sizes = [*map(int, grid(dict(bound.arguments)) if callable(grid) else grid), 1, 1][:3]
    body = rewritten(function)
    arguments = {
        name: value if "constexpr" in str(signature.parameters[name].annotation) else _argument(value)
        for name, value in bound.arguments.items()
    }

    def run() -> None:
        builder = interpreter.interpreter_builder
        builder.set_grid_dim(*sizes)
        with np.errstate(all="ignore"):
            for place in itertools.product(*map(range, sizes)):
                builder.set_grid_idx(*place)
                body(**arguments)

    return run
