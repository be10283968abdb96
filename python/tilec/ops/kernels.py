"""The kernels behind `tilec.ops`. The file stands alone, so `tilec build` can make C functions of it."""

import tilec
import tilec.language as tl

ROW_TILES = [
    tilec.Config({"TILE": size}, num_warps=warps)
    for size, warps in [(512, 2), (1024, 4), (2048, 4), (4096, 4), (4096, 8)]
]
COLUMN_TILES = [
    tilec.Config({"ROWS": rows, "COLUMNS": columns}, num_warps=warps)
    for rows, columns, warps in [
        (32, 16, 1),
        (64, 16, 2),
        (128, 16, 2),
        (256, 16, 2),
        (512, 16, 2),
        (32, 128, 4),
    ]
]
PRODUCT_TILES = [
    tilec.Config({"M": m, "N": n, "K": k}, num_stages=stages, num_warps=warps)
    for m, n, k, stages, warps in [
        (64, 64, 32, 3, 4),
        (64, 128, 64, 4, 4),
        (128, 128, 64, 4, 4),
        (128, 256, 64, 4, 8),
        (256, 128, 64, 4, 8),
    ]
]


@tilec.jit
def widened(values):
    """In the type that sums are kept in."""
    return values if values.dtype == tl.float64 else values.to(tl.float32)


# A block-sparse tensor stores its present blocks, SIDE x SIDE each, in row-major order. Only the block rows that
# have any are numbered: `ends[r]` counts the blocks up to the end of row r, and `block_rows[b]` is block b's row.


@tilec.jit
def band_of_block(SIDE: tl.constexpr, TILE: tl.constexpr):
    """A program takes a band of rows. Gives the number of its block or block row, the rows, and their offsets."""
    ROWS: tl.constexpr = max(1, min(SIDE, TILE // SIDE))
    rows = tl.program_id(0) % (SIDE // ROWS) * ROWS + tl.arange(0, ROWS)[:, None]
    return (tl.program_id(0) // (SIDE // ROWS)).to(tl.int64), rows, rows * SIDE + tl.arange(0, SIDE)


@tilec.jit
def larger(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@tilec.jit
def along_rows(values, IS_MAX: tl.constexpr):
    return (tl.reduce(values, 1, larger) if IS_MAX else tl.sum(values, 1))[:, None]


@tilec.autotune(ROW_TILES, key=["SIDE"])
@tilec.jit
def reduce_rows(
    out, x, ends, SIDE: tl.constexpr, WIDTH: tl.constexpr, IS_MAX: tl.constexpr, TILE: tl.constexpr
):
    """Each row's sum or maximum goes in the first of its WIDTH columns, and the identity in the others."""
    block_row, rows, at = band_of_block(SIDE, TILE)
    first, end = tl.load(ends + block_row - 1, mask=block_row > 0, other=0), tl.load(ends + block_row)
    identity: tl.constexpr = -float("inf") if IS_MAX else 0.0
    # A GPU keeps a whole band in registers, and reduces it once. A CPU would keep it in memory.
    KEEPS_BAND: tl.constexpr = tl.target_info.is_cuda()
    total = widened(tl.full(at.shape if KEEPS_BAND else rows.shape, identity, x.dtype.element_ty))
    for block in range(first, end):
        values = widened(tl.load(x + block * SIDE * SIDE + at))
        values = values if KEEPS_BAND else along_rows(values, IS_MAX)
        total = larger(total, values) if IS_MAX else total + values
    result = along_rows(total, IS_MAX)
    columns = tl.arange(0, WIDTH)
    tl.store(out + (block_row * SIDE + rows) * WIDTH + columns, tl.where(columns == 0, result, identity))


@tilec.autotune(ROW_TILES, key=["SIDE"])
@tilec.jit
def add_to_rows(out, x, y, block_rows, y_width, SIDE: tl.constexpr, SIGN: tl.constexpr, TILE: tl.constexpr):
    """Adds SIGN times the first column of `y` along each row of `x`, or of zeros if that is None."""
    block, rows, at = band_of_block(SIDE, TILE)
    addend = SIGN * widened(tl.load(y + (tl.load(block_rows + block) * SIDE + rows) * y_width))
    at += block * SIDE * SIDE
    tl.store(out + at, addend if x is None else widened(tl.load(x + at)) + addend)


@tilec.jit
def move_blocks(
    sparse, dense, places, blocks_across, SIDE: tl.constexpr, ROWS: tl.constexpr, TO_DENSE: tl.constexpr
):
    """`places[b]` is block b's row-major position in the layout."""
    block, place = tl.program_id(0).to(tl.int64), tl.load(places + tl.program_id(0))
    rows, columns = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, SIDE)
    sparse += (block * SIDE + rows) * SIDE + columns
    dense += ((place // blocks_across * SIDE + rows) * blocks_across + place % blocks_across) * SIDE + columns
    tl.store(dense if TO_DENSE else sparse, tl.load(sparse if TO_DENSE else dense))


@tilec.autotune(COLUMN_TILES, key=["height_bits", "width", "column_stride"])
@tilec.jit(do_not_specialize=["height_bits"])
def sum_columns(
    out, x, height, width, row_stride, column_stride, height_bits, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """The compiler shares the loop among more programs, or merges neighbours, as the shape needs.
    `height_bits` only keeps each new height from being tuned anew."""
    rows = tl.arange(0, ROWS)[:, None].to(height.dtype)
    columns = tl.program_id(0).to(width.dtype) * COLUMNS + tl.arange(0, COLUMNS)
    at = x + rows.to(tl.int64) * row_stride + columns.to(tl.int64) * column_stride
    total = widened(tl.zeros((COLUMNS,), x.dtype.element_ty))
    for _ in range(0, height, ROWS):
        total += tl.sum(widened(tl.load(at, mask=(rows < height) & (columns < width), other=0)), 0)
        at += ROWS * row_stride.to(tl.int64)
        rows += ROWS
    tl.store(out + columns, total, mask=columns < width)


# Group g of a grouped product multiplies rows `starts[g]:starts[g + 1]` of x by the matrix `w[picks[g]]`, or by
# `w[g]` if `picks` is None.


@tilec.jit
def fill_group_tables(problems, tables, x, w, y, starts, picks, count, k, n, w_stride, GROUPS: tl.constexpr):
    """`problems` gets (m, n, k) for each group, and `tables` six rows: three of addresses, three of strides."""
    groups = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    exists = groups < count
    start = tl.load(starts + groups, mask=exists).to(tl.int64)
    pick = (groups if picks is None else tl.load(picks + groups, mask=exists)).to(tl.int64)
    sizes = (tl.load(starts + groups + 1, mask=exists) - start, n, k)
    entries = (x + start * k, w + pick * k * n, y + start * n, k, w_stride, n)
    for index in tl.static_range(3):
        tl.store(problems + 3 * groups + index, sizes[index], mask=exists)
    for index in tl.static_range(6):
        tl.store(tables + index * count + groups, entries[index].to(tl.int64), mask=exists)


@tilec.jit
def map_padded_rows(ranks, padded_ranks, starts, padded_starts, ROWS: tl.constexpr):
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    shift = tl.load(padded_starts + tl.program_id(0)) - start
    for first in range(start, end, ROWS):
        rows = first + tl.arange(0, ROWS)
        tl.store(ranks + rows, rows, mask=rows < end)
        tl.store(padded_ranks + rows, rows + shift, mask=rows < end)


@tilec.jit
def multiply_tile(
    out, a, b, top, left, m, n, k, a_strides, b_strides, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr
):
    """Computes one tile of an m x n product."""
    a_block = tl.make_block_ptr(a, (m, k), a_strides, (top, 0), (M, K), (1, 0))
    b_block = tl.make_block_ptr(b, (k, n), b_strides, (0, left), (K, N), (1, 0))
    total = widened(tl.zeros((M, N), a.dtype.element_ty))
    for _ in range(0, k, K):
        a_tile = tl.load(a_block, boundary_check=(0, 1), padding_option="zero")
        b_tile = tl.load(b_block, boundary_check=(0, 1), padding_option="zero")
        total = tl.dot(a_tile, b_tile, total, input_precision="ieee", out_dtype=total.dtype)
        a_block, b_block = a_block.advance((0, K)), b_block.advance((K, 0))
    out_block = tl.make_block_ptr(out, (m, n), (n, 1), (top, left), (M, N), (1, 0))
    tl.store(out_block, total.to(out.dtype.element_ty), boundary_check=(0, 1))


@tilec.jit
def rows_of_group(starts, group, rows):
    """Its first row and their number. They lie among the `rows`, whatever `starts` holds."""
    start = min(max(tl.load(starts + group).to(tl.int64), 0), rows)
    return start, (min(max(tl.load(starts + group + 1).to(tl.int64), start), rows) - start).to(tl.int32)


@tilec.jit
def group_of_band(starts, count, band, M: tl.constexpr):
    """Group g's bands of M rows are numbered from `starts[g] // M + g`, which leaves room for them all. So
    there are `rows // M + count` bands, and a grid does not depend on the groups' heights."""
    group = 0
    for first in range(1, count, 32):
        groups = first + tl.arange(0, 32)
        first_bands = tl.load(starts + groups, mask=groups < count, other=0).to(tl.int64) // M + groups
        group += tl.sum(((groups < count) & (first_bands <= band)).to(tl.int32))
    return group


@tilec.autotune(PRODUCT_TILES, key=["n", "k", "w_strides"])
@tilec.jit
def multiply_groups(
    y,
    x,
    w,
    starts,
    picks,
    count,
    rows,
    matrices,
    n,
    k,
    w_strides,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
):
    band, left = tl.program_id(0) // tl.cdiv(n, N), tl.program_id(0) % tl.cdiv(n, N) * N
    group = group_of_band(starts, count, band, M)
    start, m = rows_of_group(starts, group, rows)
    top = max(band - (start // M).to(tl.int32) - group, 0) * M
    if top < m:
        pick = min(max((group if picks is None else tl.load(picks + group)).to(tl.int64), 0), matrices - 1)
        y, x = y + (start + top) * n, x + (start + top) * k
        multiply_tile(y, x, w + pick * k * n, 0, left, m - top, n, k, (k, 1), w_strides, M, N, K)


@tilec.autotune(PRODUCT_TILES, key=["n", "k"])
@tilec.jit
def correlate_groups(out, x, y, starts, rows, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """`out[g]`, k x n, is the transpose of group g's rows of x times its rows of y."""
    group, top, left = tl.program_id(2).to(tl.int64), tl.program_id(1) * M, tl.program_id(0) * N
    start, m = rows_of_group(starts, group, rows)
    multiply_tile(
        out + group * k * n, x + start * k, y + start * n, top, left, k, n, m, (1, k), (n, 1), M, N, K
    )
