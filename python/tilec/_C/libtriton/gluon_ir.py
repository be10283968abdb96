"""The older way to state a cluster's layout."""

from collections.abc import Sequence


def make_cga_layout(
    ctas_per_cga: Sequence[int], split: Sequence[int], order: Sequence[int]
) -> list[list[int]]:
    """Along each axis in `order`, the first blocks take `split` shares, and the rest hold copies."""
    return [
        [1 << bit if axis == walked and 1 << bit < split[axis] else 0 for axis in range(len(order))]
        for walked in order
        for bit in range(ctas_per_cga[walked].bit_length() - 1)
    ]
