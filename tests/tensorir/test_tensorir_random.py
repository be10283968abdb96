"""Random legal schedules of random functions give what NumPy does. random_schedules.py runs many more."""

import pytest
from random_schedules import check
from tensorir_support import call

COUNTS = {"cpu": 12, "interp": 120, "sim": 200, "cuda": 150}


@pytest.mark.parametrize("part", range(2))
def test_a_schedule_keeps_the_result(backend, part):
    for seed in range(part, COUNTS[backend], 2):
        check(seed, call)
