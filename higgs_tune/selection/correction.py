"""The saved model's score without the luck of having been chosen (BBC-CV).

Each draw of blocks repeats a choice on the drawn events, and scores it on those left out. That is done for the cut,
for the winner among the complete cells, and for every round that stopped cells.
"""

from collections.abc import Collection, Sequence

import numpy as np

from higgs_tune.runs.result import DIVERGED, CellResult, Interval, plain
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.scoring.blocks import BlockSums
from higgs_tune.scoring.metrics import YIELDED, Metric
from higgs_tune.selection import small_samples
from higgs_tune.selection.out_of_fold import OutOfFold

DRAWS = 1000
_DRAWS_OF_CELLS = 300  # only their mean is needed
# The constants below are set by benchmarks/coverage.py.
# The 37% of events outside a draw scatter 1.31 times as much as all would. Some of that excess is kept, for the luck
# of the fits, which no draw sees.
_OUTSIDE_SCATTER, _SPREAD = 1.31, 0.88
# The drawn events also trained the models that score the others. Where a model has found little but noise, that hides
# so many standard errors of luck; it fades once the model is a few errors clear of a constant.
_HIDDEN_LUCK, _CLEAR = 0.8, 3.0
# These are measured anew over whole repeats, where the luck of a few events at each fold's cut counts for less.
_JAGGED, _JAGGED_LUCK = ("ap", "recall", "rejection"), 0.5


def corrected_score(
    cells: Sequence[CellResult],
    board: Scoreboard,
    winner: OutOfFold,
    seed: int,
    constants: Collection[float] = (),
    cut: float = 0.5,
    signed: bool = False,
) -> Interval:
    """`cells` are ranked, with the winner first. `constants` are the scores of ignoring the features, where known.

    `cut` is the saved one. With `signed`, scores estimate a label of ±1.
    """
    metric, blocks = board.metric, board.splits.blocks
    draws = np.random.default_rng([seed, 3]).multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS).astype(float)
    losses = _winner_outside_draws(cells[0], board, winner, draws)
    if not len(losses):
        return Interval()
    luck = _luck_of_winner(cells, board, draws[:_DRAWS_OF_CELLS])
    mean = losses.mean() + luck * (_JAGGED_LUCK if metric.name in _JAGGED else 1)
    lead = min((metric.sign * (value - (cells[0].mean or 0)) for value in constants), default=0.0)
    if constants and (len(cells) > 1 or metric.tuned):
        mean += _hidden_luck(lead, losses.std() / _OUTSIDE_SCATTER)
    spread = 1.0 if metric.name in YIELDED else _SPREAD  # a few heavy events decide a yield, and draws lack the unseen
    ends = mean + spread * (np.percentile(losses, [2.5, 97.5]) - losses.mean())
    # Draws that choose a constant all score the same, and narrowing must not move an end past such a pile.
    ends = np.concatenate([[mean], ends, np.percentile(losses, [10, 90])])
    ends = mean + _widen_for_few_events(np.array([ends.min(), ends.max()]) - mean, winner, metric, cut, signed, lead)
    if board.splits.forward and cells[0].se is not None and board.splits.count > 1:
        ends = np.append(ends, mean + _reach_of_drift(cells[0].se, board.splits.count) * np.array([-1, 1]))
    if metric.name == "rejection" and mean < 0:
        # It is 1 / FPR, so its error is a factor, which reaches further up than down.
        ends = np.append(ends, mean * np.exp(min(ends.min() / mean - 1, 2)))
    reached = np.clip(metric.sign * np.array([mean, *ends]), *metric.bounds)
    return Interval(plain(reached[0]), plain(reached.min()), plain(reached.max()))


def _widen_for_few_events(
    offsets: np.ndarray, winner: OutOfFold, metric: Metric, cut: float, signed: bool, lead: float
) -> np.ndarray:
    """Return the ends' two `offsets` from the mean loss, widened. `lead` is the winner's over the best constant."""
    sizes = small_samples.compute_effective_sizes(winner, metric)
    if metric.has_formula:
        shifts = small_samples.compute_unseen_shifts(winner.samples, sizes, metric, cut, winner.splits.count, signed)
    else:  # a scorer with no formula: on unseen events the model may do no better than a constant
        shifts = np.array([0, max(0, lead) * max(size.unseen_fraction for size in sizes)])
    return np.hypot(offsets * small_samples.compute_student_factor(sizes), shifts) * [-1, 1]


def _reach_of_drift(error: float, folds: int) -> float:
    """Under drift each fit is as lucky as its last rows. Blocks cannot show that, but the folds' scatter does."""
    from scipy.special import stdtrit

    return float(stdtrit(folds - 1, 0.975) * error)


def _luck_of_winner(cells: Sequence[CellResult], board: Scoreboard, draws: np.ndarray) -> float:
    """A blend may beat every cell in every draw, yet its members were picked on these same events.

    To first order its luck is a weighted mean of theirs, so it is charged at least that of the best single cell.
    """
    luck = luck_of_choice(cells, board, draws)
    return max(luck, luck_of_choice(cells[1:], board, draws)) if len(cells[0].members) > 1 else luck


def _hidden_luck(lead: float, error: float) -> float:
    """`lead` is the winner's over the best constant."""
    return float(_HIDDEN_LUCK * error * np.exp(-((max(0, lead) / (_CLEAR * error)) ** 2))) if error else 0.0


def _winner_outside_draws(cell: CellResult, board: Scoreboard, winner: OutOfFold, draws: np.ndarray) -> np.ndarray:
    metric = board.metric
    if metric.tuned:
        scan = winner.scan(metric)
        table = winner.by_block(scan)
        inside, outside = _with_both_classes(table, draws)
        chosen = scan.choose(table.on_draws(inside), winner.own_cut, winner.allowed_in_draws(scan, inside))
        return table.on_draws_of(outside, chosen) - _estimate_variance_bias(table, outside)[chosen]
    if metric.name in _JAGGED:
        table = winner.sum_terms_by_block(metric)  # these metrics flatter a model on the few events of one fold
    else:
        table = board.block_sums([cell.key], board.splits.count)
    outside = _with_both_classes(table, draws)[1]
    return table.on_draws(outside)[:, 0] - _estimate_variance_bias(table, outside)[0]


def _estimate_variance_bias(table: BlockSums, outside: np.ndarray) -> np.ndarray:
    """Return each candidate's bias in the loss outside a draw, if the metric has a Monte Carlo variance, else zeros.

    A sample mostly lacks the heaviest weights, so it understates that variance and overstates the significance. The
    bias falls as 1 / events, so what the events outside a draw have over all events is 1 − 1/e of theirs.
    """
    if len(table.sums) == 2 or not len(outside):
        return np.zeros(table.sums.shape[-1])
    excess = table.on_draws(outside).mean(axis=0) - table.on_all()
    return np.minimum(excess, 0) / (1 - np.exp(-1))


def luck_of_choice(cells: Sequence[CellResult], board: Scoreboard, draws: np.ndarray) -> float:
    """By how much the winner's loss is too low for having come through every round, and then first."""
    entered = [cell for cell in cells if cell.state != DIVERGED]
    luck = 0.0
    for folds in sorted({cell.folds for cell in entered}):
        field = [cell for cell in entered if cell.folds >= folds]
        went_on = np.array([cell.folds > folds or cell is cells[0] for cell in field])
        if went_on.all():
            continue
        keys = [cell.key for cell in field]
        means = board.losses(keys, folds).mean(axis=1)
        deserved = _deserved_loss(means, went_on, board.block_sums(keys, folds), draws)
        if len(field) < len(entered):
            # Earlier rounds left cells that lie closer than chance would put them. No choice is worse than a blind one.
            deserved = min(deserved, means.mean())
        # Luck on some of the events counts for their share of the final score.
        luck += min(1.0, board.splits.passes(folds)) * (deserved - means[went_on].mean())
    return float(luck)


def _deserved_loss(means: np.ndarray, went_on: np.ndarray, table: BlockSums, draws: np.ndarray) -> float:
    """Outside each draw, the loss of the cells that take the places inside it which the real survivors took."""
    inside, outside = (table.on_draws(counts) for counts in _with_both_classes(table, draws))
    if not len(inside):
        return float(means[went_on].mean())
    inside += means - inside.mean(axis=0)
    outside += means - outside.mean(axis=0)
    places = means.argsort(kind="stable").argsort()[went_on]
    chosen = inside.argsort(axis=1, kind="stable")[:, places]
    return float(np.take_along_axis(outside, chosen, axis=1).mean())


def _with_both_classes(table: BlockSums, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each such draw holds each block, and the blocks that it leaves out."""
    left = (draws == 0).astype(float)
    usable = ((table.totals @ draws.T > 0) & (table.totals @ left.T > 0)).all(axis=0)
    return draws[usable], left[usable]
