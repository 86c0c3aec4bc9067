"""Sizes past which input is refused at once. docs/data.md lists them."""

from higgs_tune.errors import InputError

COLUMNS = 10_000
LINE_BYTES = 1 << 21  # of a text file
CELLS = 20_000
FOLDS = 100
REPEATS = 100
DEGREE = 30
POLYNOMIAL_TERMS = 6_000
NEIGHBOURS = 10_000
PARTS = 32
SIMULATED_ROWS = 50_000_000


def refuse_above(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"{what} is {amount:,}, and the limit is {limit:,}")
