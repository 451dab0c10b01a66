"""Processor instructions that Numba has no name for. LLVM lowers them on any machine."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16

_WORD = ir.IntType(64)


def _lanes(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), 64)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """The address of an element of a contiguous array, by its flat position."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


@intrinsic
def popcount(_context: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero word."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def equal_mask(_context: Any, codes: Any, start: Any, state: Any) -> Any:
    """The word whose bit i says whether `codes[start + i] == state`, for 64 int16 codes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature.args[0], args[0], args[1])
        block = builder.load(builder.bitcast(address, _lanes(16).as_pointer()), align=2)
        empty = ir.Constant(_lanes(16), ir.Undefined)
        first = builder.insert_element(empty, args[2], ir.Constant(ir.IntType(32), 0))
        repeated = builder.shuffle_vector(first, empty, ir.Constant(_lanes(32), None))
        return builder.bitcast(builder.icmp_signed("==", block, repeated), _WORD)

    return types.uint64(codes, types.int64, types.int16), generate


@intrinsic
def add_bit_counts(_context: Any, words: Any, stride: Any, word: Any, rows: Any, out: Any) -> Any:
    """Add to `out[64 * word + i]` how many of `words[rows, word]` have bit i set.

    The 64 counters are bytes in one vector register, so `rows` holds at most 255 positions.
    `words` is contiguous with `stride` words per row; `rows` and `out` are int32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words_type, _, _, rows_type, out_type = signature.args
        positions = context.make_array(rows_type)(context, builder, args[3])
        counters = cgutils.alloca_once_value(builder, ir.Constant(_lanes(8), None))
        with cgutils.for_range(builder, positions.nitems) as loop:
            row = builder.sext(builder.load(builder.gep(positions.data, [loop.index])), _WORD)
            offset = builder.add(builder.mul(row, args[1]), args[2])
            bits = builder.load(_address(context, builder, words_type, args[0], offset))
            ones = builder.zext(builder.bitcast(bits, _lanes(1)), _lanes(8))
            builder.store(builder.add(builder.load(counters), ones), counters)
        first = _address(context, builder, out_type, args[4], builder.mul(args[2], _WORD(64)))
        target = builder.bitcast(first, _lanes(32).as_pointer())
        widened = builder.zext(builder.load(counters), _lanes(32))
        builder.store(builder.add(builder.load(target, align=4), widened), target, align=4)
        return context.get_dummy_value()

    return types.void(words, types.int64, types.int64, rows, out), generate


def _doubles(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    address = _address(context, builder, array_type, array, offset)
    return builder.bitcast(address, ir.VectorType(ir.DoubleType(), LANES).as_pointer())


@intrinsic
def exchange_lines(
    _context: Any, table: Any, stride: Any, lines: Any, start: Any, vector: Any, gather: Any
) -> Any:
    """Over `LANES` places from `start`: add chosen lines of `table` to `vector`, or the reverse.

    A plain loop this short would not vectorise. `table` is contiguous float64 with `stride` places
    per line, and `lines` is int32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table_type, _, lines_type, _, vector_type, _ = signature.args
        chosen = context.make_array(lines_type)(context, builder, args[2])
        own = _doubles(context, builder, vector_type, args[4], args[3])
        held = cgutils.alloca_once_value(builder, builder.load(own, align=8))
        with cgutils.for_range(builder, chosen.nitems) as loop:
            line = builder.sext(builder.load(builder.gep(chosen.data, [loop.index])), _WORD)
            offset = builder.add(builder.mul(line, args[1]), args[3])
            theirs = _doubles(context, builder, table_type, args[0], offset)
            total = builder.fadd(builder.load(held), builder.load(theirs, align=8))
            with builder.if_else(args[5]) as (gathering, scattering):
                with gathering:
                    builder.store(total, held)
                with scattering:
                    builder.store(total, theirs, align=8)
        builder.store(builder.load(held), own, align=8)
        return context.get_dummy_value()

    return types.void(table, types.int64, lines, types.int64, vector, types.boolean), generate


@intrinsic
def float_bits(_context: Any, value: Any) -> Any:
    """The IEEE representation of a float64, as an integer."""
    return types.int64(types.float64), lambda _c, builder, _s, args: builder.bitcast(args[0], _WORD)


@intrinsic
def bits_float(_context: Any, bits: Any) -> Any:
    """The float64 with this IEEE representation."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), generate
