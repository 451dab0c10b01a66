"""Bit and vector operations that Numba has no name for. LLVM compiles them for any processor.

Each intrinsic receives the Numba types of its arguments, and returns its signature and a function
that generates its LLVM code. Kernels call it without the first argument.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

# How many float64 values `exchange_lines` handles at once. More lanes mean fewer passes over the
# lines, but more padding. It is a rule of thumb, not tuned by any recorded measurement.
LANES = 16

# Kernels for a named processor may be cached by one machine and run by another.
_HAS_AVX512 = config.CPU_NAME is None and binding.get_host_cpu_features().get("avx512f")
TILE_LINES, TILE_LANES = 8 if _HAS_AVX512 else 6, 8
"""The shape of `multiply_tile`'s sums, which changes no result. Eight lines keep AVX-512's two
multipliers busy, and six fill 12 of AVX2's 16 registers."""

_WORD = ir.IntType(64)
_TILE_LINE = ir.VectorType(ir.DoubleType(), TILE_LANES)


def _vector_of(bits: int) -> Any:
    """The type of a vector of 64 integers of this width, one for each bit of a word."""
    return ir.VectorType(ir.IntType(bits), 64)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """The address of an element of a contiguous array, by its flat position."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _doubles(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """A pointer to `LANES` float64 values of a contiguous array, from a flat position on."""
    address = _address(context, builder, array_type, array, offset)
    return builder.bitcast(address, ir.VectorType(ir.DoubleType(), LANES).as_pointer())


def _in_every_lane(builder: Any, value: Any) -> Any:
    """A vector of `TILE_LANES` copies of a float64."""
    zeros = ir.Constant(_TILE_LINE, None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, zeros, ir.VectorType(ir.IntType(32), TILE_LANES)(None))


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
        codes, start, state = args
        address = _address(context, builder, signature.args[0], codes, start)
        block = builder.load(builder.bitcast(address, _vector_of(16).as_pointer()), align=2)
        empty = ir.Constant(_vector_of(16), ir.Undefined)
        first = builder.insert_element(empty, state, ir.Constant(ir.IntType(32), 0))
        repeated = builder.shuffle_vector(first, empty, ir.Constant(_vector_of(32), None))
        return builder.bitcast(builder.icmp_signed("==", block, repeated), _WORD)

    return types.uint64(codes, types.int64, types.int16), generate


@intrinsic
def add_bit_counts(_context: Any, words: Any, stride: Any, word: Any, rows: Any, out: Any) -> Any:
    """Add to `out[64 * word + i]` how many of `words[rows, word]` have bit i set.

    The 64 counters are bytes in one vector register, so `rows` holds at most 255 positions.
    `words` is contiguous with `stride` words per row; `rows` and `out` are int32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, stride, word, rows, out = args
        words_type, _, _, rows_type, out_type = signature.args
        positions = context.make_array(rows_type)(context, builder, rows)
        counters = cgutils.alloca_once_value(builder, ir.Constant(_vector_of(8), None))
        with cgutils.for_range(builder, positions.nitems) as loop:
            row = builder.sext(builder.load(builder.gep(positions.data, [loop.index])), _WORD)
            offset = builder.add(builder.mul(row, stride), word)
            bits = builder.load(_address(context, builder, words_type, words, offset))
            ones = builder.zext(builder.bitcast(bits, _vector_of(1)), _vector_of(8))
            builder.store(builder.add(builder.load(counters), ones), counters)
        first = _address(context, builder, out_type, out, builder.mul(word, _WORD(64)))
        target = builder.bitcast(first, _vector_of(32).as_pointer())
        widened = builder.zext(builder.load(counters), _vector_of(32))
        builder.store(builder.add(builder.load(target, align=4), widened), target, align=4)
        return context.get_dummy_value()

    return types.void(words, types.int64, types.int64, rows, out), generate


@intrinsic
def exchange_lines(
    _context: Any, table: Any, stride: Any, lines: Any, start: Any, vector: Any, gather: Any
) -> Any:
    """Add chosen lines of `table` to `vector` if `gather`, or else add `vector` to each of them.

    With p the `LANES` places from `start` on, and for each line in `lines`:

        vector[p] += table[line, p]       if gather
        table[line, p] += vector[p]       otherwise

    A plain loop this short would not vectorise. `table` is contiguous float64 with `stride` places
    per line, and `lines` is int32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, stride, lines, start, vector, gather = args
        table_type, _, lines_type, _, vector_type, _ = signature.args
        chosen = context.make_array(lines_type)(context, builder, lines)
        in_vector = _doubles(context, builder, vector_type, vector, start)
        held = cgutils.alloca_once_value(builder, builder.load(in_vector, align=8))
        with cgutils.for_range(builder, chosen.nitems) as loop:
            line = builder.sext(builder.load(builder.gep(chosen.data, [loop.index])), _WORD)
            offset = builder.add(builder.mul(line, stride), start)
            in_table = _doubles(context, builder, table_type, table, offset)
            total = builder.fadd(builder.load(held), builder.load(in_table, align=8))
            with builder.if_else(gather) as (gathering, scattering):
                with gathering:
                    builder.store(total, held)
                with scattering:
                    builder.store(total, in_table, align=8)
        builder.store(builder.load(held), in_vector, align=8)
        return context.get_dummy_value()

    return types.void(table, types.int64, lines, types.int64, vector, types.boolean), generate


@intrinsic
def multiply_tile(
    _context: Any, left: Any, line: Any, right: Any, lane: Any, depth: Any, out: Any, adds: Any
) -> Any:
    """One tile of the product of a transposed `left` and `right`, summed in registers.

    With i the `TILE_LINES` places from `line` on, and p the `TILE_LANES` places from `lane` on:

        out[i, p] = sum over t < depth of left[t, i] * right[t, p]

    If `adds`, the sums are added to `out`. The arrays are contiguous matrices of float64.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, line, _, lane, depth, _, adds = args
        zeros, contracted = ir.Constant(_TILE_LINE, None), ("contract",)

        def element(argument: int, row: Any, column: Any) -> Any:
            matrix = context.make_array(signature.args[argument])(context, builder, args[argument])
            width = builder.extract_value(matrix.shape, 1)
            return builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])

        def lanes(argument: int, row: Any) -> Any:
            return builder.bitcast(element(argument, row, lane), _TILE_LINE.as_pointer())

        lines = [builder.add(line, _WORD(offset)) for offset in range(TILE_LINES)]
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in lines]
        with cgutils.for_range(builder, depth) as loop:
            values = builder.load(lanes(2, loop.index), align=8)
            for index, total in zip(lines, sums, strict=True):
                factors = _in_every_lane(builder, builder.load(element(0, loop.index, index)))
                product = builder.fmul(factors, values, flags=contracted)
                builder.store(builder.fadd(builder.load(total), product, flags=contracted), total)
        for index, total in zip(lines, sums, strict=True):
            target, found = lanes(5, index), builder.load(total)
            added = builder.fadd(builder.load(target, align=8), found)
            builder.store(builder.select(adds, added, found), target, align=8)
        return context.get_dummy_value()

    integer = types.int64
    return types.void(left, integer, right, integer, integer, out, types.boolean), generate


@intrinsic
def scale_difference(
    _context: Any, factor: Any, values: Any, centre: Any, lane: Any, out: Any
) -> Any:
    """out[p] = factor * (values[p] - centre[p]), for the `TILE_LANES` places p from `lane` on.

    A plain loop this short would not vectorise. The arrays are contiguous float64.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def lanes(argument: int) -> Any:
            address = _address(context, builder, signature.args[argument], args[argument], args[3])
            return builder.bitcast(address, _TILE_LINE.as_pointer())

        difference = builder.fsub(builder.load(lanes(1), align=8), builder.load(lanes(2), align=8))
        builder.store(builder.fmul(_in_every_lane(builder, args[0]), difference), lanes(4), align=8)
        return context.get_dummy_value()

    return types.void(types.float64, values, centre, types.int64, out), generate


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
