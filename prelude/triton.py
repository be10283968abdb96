"""The functions of `triton` itself that a kernel may call."""


@constexpr_function
def cdiv(x, y):
    return (x + y - 1) // y


@constexpr_function
def next_power_of_2(n):
    return 1 << (n - 1).bit_length() if n > 0 else 0
