"""A run's model as the options of `predict` and `evaluate` change it."""

from pathlib import Path
from typing import TYPE_CHECKING

from higgs_tune.cli import data_options

if TYPE_CHECKING:
    from higgs_tune.models.model import Model


def open_model(
    folder: Path, cut: float | None, fn_cost: float | None, at_fpr: float | None, missing: str | None
) -> Model:
    from higgs_tune.models.storage import load_model

    model = load_model(folder)
    if missing is not None:
        model.schema = model.schema.with_marker(data_options.marker(missing))
    if (cut, fn_cost, at_fpr) != (None, None, None):
        from higgs_tune.commands.cut import chosen_cut

        chosen = chosen_cut(folder, cut, fn_cost, at_fpr)
        model.cut = model.cut if chosen is None else chosen
    return model
