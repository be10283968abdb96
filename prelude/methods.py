"""Methods of constants: `text.startswith(...)` is `string_startswith(text, ...)`. The host has the rest."""


@constexpr_function
def integer_bit_length(self):
    length = 0
    while abs(self) >> length != 0:
        length += 1
    return length


@constexpr_function
def string_startswith(self, prefix):
    return any([self[: len(one)] == one for one in (prefix if isinstance(prefix, tuple) else [prefix])])


@constexpr_function
def string_endswith(self, suffix):
    return self[::-1].startswith([one[::-1] for one in (suffix if isinstance(suffix, tuple) else [suffix])])


@constexpr_function
def string_replace(self, old, new):
    return new.join(self.split(old))


@constexpr_function
def tuple_count(self, value):
    return len([item for item in self if item == value])


@constexpr_function
def dictionary_get(self, key, default=None):
    return self[key] if key in self else default


@constexpr_function
def dictionary_keys(self):
    return tuple(self)


@constexpr_function
def dictionary_values(self):
    return [self[key] for key in self]


@constexpr_function
def dictionary_items(self):
    return [(key, self[key]) for key in self]
