import pytest

from tests.fuzz.run import HARNESSES, load


@pytest.mark.parametrize("name", HARNESSES)
def test_a_harness_accepts_its_seeds(name):
    harness = load(name)
    assert harness.SEEDS
    for seed in harness.SEEDS:
        harness.check(seed)
