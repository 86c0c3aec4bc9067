"""Which label value is the signal."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from higgs_tune.data.arrow import Words
from higgs_tune.data.numerals import BLANKS, NUMBER
from higgs_tune.errors import InputError, listing

_SIGNAL = {"1", "s", "sig", "signal", "true", "t", "yes", "y", "positive", "pos"}
_BACKGROUND = {"0", "-1", "b", "bg", "bkg", "bkgd", "background", "false", "f", "no", "n", "negative", "neg"}
# These identify their class whatever the other label is. "1", "b" or "f" do so only in a known pair.
_EXPLICIT = {"sig", "signal", "bg", "bkg", "bkgd", "background"}
_EMPTY = "(empty)"


def _spelling(value: object) -> str:
    text = "" if value is None else str(value).strip().strip('"')
    if text in BLANKS:
        return _EMPTY
    number = text.replace(",", ".").replace("−", "-")
    return f"{float(number) + 0.0:.15g}" if NUMBER.fullmatch(number) else text.casefold()


def choose_signal[Label](row_counts: Mapping[Label, int]) -> Label | None:
    """Return the signal among two labels: by name if that is known, else the rarer one. Return None for a tie."""
    signal = _find_signal_by_name(list(row_counts))
    if signal is not None or len(set(row_counts.values())) == 1:
        return signal
    return min(row_counts, key=row_counts.__getitem__)


def _find_signal_by_name[Label](labels: Sequence[Label]) -> Label | None:
    for signal, background in (labels, labels[::-1]):
        signal_name = _spelling(signal)
        background_name = _spelling(background)
        if signal_name == background_name or signal_name in _BACKGROUND & _EXPLICIT:
            continue
        is_known_pair = signal_name in _SIGNAL and background_name in _BACKGROUND
        if is_known_pair or signal_name in _SIGNAL & _EXPLICIT or background_name in _BACKGROUND & _EXPLICIT:
            return signal
    return None


def _translate_signal(run_signal: str, labels: Sequence[str]) -> str | None:
    """Return the label that corresponds to `run_signal` in a file that spells its classes differently."""
    signal = _find_signal_by_name(labels)
    if signal is not None and _spelling(run_signal) in {"0", "-1", "false", "no"}:  # the run inverted a known pair
        return next(label for label in labels if label != signal)
    return signal


def read_labels(
    parts: Sequence[pa.Array], where: str, positive: str | None, likely: str | None = None
) -> tuple[np.ndarray, str]:
    """Return a mask of the signal rows, and the signal's label.

    `likely` is the signal of an earlier read, such as a saved model's. With it, class sizes decide nothing.
    """
    if any(pa.types.is_nested(part.type) for part in parts):
        raise InputError(f"{where} holds a list in each row, not one value")
    words = [Words.of(part, []) for part in parts]
    spellings = [[_spelling(value) for value in each.values.to_pylist()] for each in words]
    counts: Counter[str] = Counter()
    for each, spelt in zip(words, spellings, strict=True):
        for spelling, count in zip(spelt, each.counts().tolist(), strict=True):
            counts[spelling] += count
    counts = +counts
    found = f"{where} holds {listing((f'{value} ({count:,} rows)' for value, count in counts.most_common()), 6)}"

    if counts.keys() <= {"?", _EMPTY}:
        raise InputError(f"{found}: a test file has no labels to learn from; score it with `higgs-tune predict`")
    if counts.keys() & {"?", _EMPTY}:
        raise InputError(f"{found}: every row needs a label; fill in or delete the others (a row of totals is one)")
    if len(counts) == 1:
        raise InputError(f"{found}: one class only, and both signal and background are needed")
    signal: str | None
    if positive is not None:
        signal = _spelling(positive)
        if signal not in counts:
            raise InputError(f"{found}, but not {positive!r}, which --positive names")
    elif likely is not None and _spelling(likely) in counts:
        signal = _spelling(likely)
    elif len(counts) > 2:
        raise InputError(f"{found}: two labels are needed, or --positive to set one against the rest")
    else:
        signal = choose_signal(counts) if likely is None else _translate_signal(likely, list(counts))
    if signal is None:
        reason = "neither class is rarer" if likely is None else f"neither is the run's signal, {likely!r}"
        raise InputError(f"{found}: {reason}; say which is the signal with --positive")
    masks = [(np.array(spelt) == signal).take(each.codes) for each, spelt in zip(words, spellings, strict=True)]
    return np.concatenate(masks), signal
