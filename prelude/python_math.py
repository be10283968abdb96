"""Python's `math`, for a host with no Python. Its functions of one float are in src/front/python_builtins.c."""

pi = 3.141592653589793
tau = 2 * pi
e = 2.718281828459045
inf = float("inf")
nan = float("nan")


@constexpr_function
def floor(x):
    return int(x // 1)


@constexpr_function
def ceil(x):
    return -floor(-x)


@constexpr_function
def pow(x, y):
    return float(x) ** y


@constexpr_function
def isnan(x):
    return x != x


@constexpr_function
def isinf(x):
    return abs(x) == inf


@constexpr_function
def prod(iterable, start=1):
    for item in iterable:
        start = start * item
    return start


@constexpr_function
def gcd(a, b):
    while b != 0:
        a, b = b, a % b
    return abs(a)
