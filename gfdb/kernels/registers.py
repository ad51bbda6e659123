"""LLVM values that numba lacks (vectors, integers of several words), with Python's operators."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

Emit = Callable[[Any, Any, Any, Any], Any]  # (builder, register type, left, right) -> value


class Register(types.Type):  # type: ignore[misc]
    """A value that lives in registers. Beside an operator, a plain number becomes one too."""

    signed: bool
    is_float = False
    llvm: Any

    @property
    def truth(self) -> Any:
        """The type of a comparison's result."""
        raise NotImplementedError

    def promote(self, context: Any, builder: Any, value: Any, given: Any) -> Any:
        """Turn `value`, a plain number of type `given`, into this type."""
        raise NotImplementedError

    def coerce(self, context: Any, builder: Any, value: Any, given: Any) -> Any:
        return value if given == self else self.promote(context, builder, value, given)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic `name`, in its variant for the first argument's type."""
    first = arguments[0].type
    is_vector = isinstance(first, ir.VectorType)
    variant = f"v{first.count}{first.element.intrinsic_name}" if is_vector else str(first)
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{variant}")
    return builder.call(function, arguments)


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, to: Any) -> Any:
    """A pointer of type `to` at element `index` of a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), to.as_pointer())


def define_operator(functions: list[Any], emit: Emit, compares: bool = False) -> None:
    """Give registers a binary operator; either side may be a plain number."""

    def register_among(operands: Any) -> Any:
        return next((operand for operand in operands if isinstance(operand, Register)), None)

    def generic(self: Any, operands: Any, keywords: Any) -> Any:
        register = register_among(operands)
        if register is None or len(operands) != 2:
            return None
        plain = types.Number if register.is_float else types.Integer
        if not all(side == register or isinstance(side, plain) for side in operands):
            return None
        return (register.truth if compares else register)(*map(types.unliteral, operands))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        register = register_among(signature.args)
        sides = zip(values, signature.args, strict=True)
        return emit(builder, register, *(register.coerce(context, builder, *s) for s in sides))

    for function in functions:
        infer_global(function)(type("RegisterOperator", (AbstractTemplate,), {"generic": generic}))
        for sides in (Register, Register), (Register, types.Number), (types.Number, Register):
            lower_builtin(function, *sides)(lower)


def _instruction(signed: str, unsigned: str | None = None) -> Emit:
    def emit(builder: Any, register: Any, left: Any, right: Any) -> Any:
        name = signed if register.signed else unsigned or signed
        return getattr(builder, "f" * register.is_float + name)(left, right)

    return emit


def _comparison(symbol: str) -> Emit:
    def emit(builder: Any, register: Any, left: Any, right: Any) -> Any:
        if register.is_float:  # as in Python, NaN differs from everything
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
            return compare(symbol, left, right)
        compare = builder.icmp_signed if register.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit


def by_sign(name: str) -> Emit:
    """Emit the signed or unsigned form of an LLVM intrinsic such as `max` or `add.sat`."""

    def emit(builder: Any, register: Any, left: Any, right: Any) -> Any:
        return call_llvm(builder, "us"[register.signed] + name, left.type, left, right)

    return emit


def _extreme(name: str, symbol: str) -> Emit:
    def emit(builder: Any, register: Any, left: Any, right: Any) -> Any:
        if register.is_float:  # one instruction, which LLVM's NaN-aware minimum is not
            return builder.select(builder.fcmp_ordered(symbol, right, left), right, left)
        return by_sign(name)(builder, register, left, right)

    return emit


define_operator([operator.add, operator.iadd], _instruction("add"))
define_operator([operator.sub, operator.isub], _instruction("sub"))
define_operator([operator.mul, operator.imul], _instruction("mul"))
define_operator([operator.truediv, operator.itruediv], _instruction("div"))  # floats only
define_operator([operator.and_, operator.iand], _instruction("and_"))
define_operator([operator.or_, operator.ior], _instruction("or_"))
define_operator([operator.xor, operator.ixor], _instruction("xor"))
define_operator([operator.lshift, operator.ilshift], _instruction("shl"))
define_operator([operator.rshift, operator.irshift], _instruction("ashr", "lshr"))
define_operator([min], _extreme("min", "<"))
define_operator([max], _extreme("max", ">"))
define_operator([operator.eq], _comparison("=="), compares=True)
define_operator([operator.ne], _comparison("!="), compares=True)
define_operator([operator.lt], _comparison("<"), compares=True)
define_operator([operator.le], _comparison("<="), compares=True)
define_operator([operator.gt], _comparison(">"), compares=True)
define_operator([operator.ge], _comparison(">="), compares=True)
