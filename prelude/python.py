"""Those of Python's built-ins that can be written with the rest, which are in src/front/python_builtins.c."""

from . import core, math

print = core.device_print


@constexpr_function
def abs(x):
    if isinstance(x, core.tensor):
        return math.abs(x)
    return -x if x < 0 else x + 0


@constexpr_function
def pow(base, exp):
    return base**exp


@constexpr_function
def divmod(a, b):
    return a // b, a % b


@constexpr_function
def round(number):
    """To the nearest integer, and from a half to the even one."""
    below = int(number // 1)
    rest = number - below
    return below + (rest > 0.5 or (rest == 0.5 and below % 2 == 1))


@constexpr_function
def sum(iterable, start=0):
    for item in iterable:
        start = start + item
    return start


@constexpr_function
def all(iterable):
    return False not in [bool(item) for item in iterable]


@constexpr_function
def any(iterable):
    return True in [bool(item) for item in iterable]


@constexpr_function
def zip(*iterables):
    columns = [tuple(iterable) for iterable in iterables]
    return [[column[i] for column in columns] for i in range(min([len(column) for column in columns]))]


@constexpr_function
def enumerate(iterable, start=0):
    return zip(range(start, start + len(iterable)), iterable)


@constexpr_function
def reversed(sequence):
    return tuple(sequence)[::-1]


@constexpr_function
def sorted(iterable):
    items = ()
    for item in iterable:
        place = len([earlier for earlier in items if not item < earlier])
        items = (*items[:place], item, *items[place:])
    return items
