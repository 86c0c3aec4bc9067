"""`ams` and `significance` need yields. Row counts are not yields on a table that has an unused weight column."""

from higgs_tune.data.bookkeeping import find_bookkeeping_columns
from higgs_tune.data.events import Origin
from higgs_tune.errors import InputError, listing
from higgs_tune.scoring.metrics import YIELDED, Metric


def find_unused_weight_columns(origin: Origin) -> list[str]:
    """Return the left-out columns that look like event weights, if yields are row counts. --drop dismisses one."""
    reasons = origin.left_out
    if origin.weight or any("used for AMS" in reason for reason in reasons.values()):
        return []
    # `--features` leaves a weight column out under a reason of its own, so the name is tested too.
    roles = find_bookkeeping_columns([*reasons])
    return [
        name
        for name, reason in reasons.items()
        if reason != "named by --drop" and (_is_weight_role(reason) or _is_weight_role(roles.get(name, "")))
    ]


def _is_weight_role(role: str) -> bool:
    return role.startswith("an event weight")


def require_yield_weights(metric: Metric, origin: Origin) -> None:
    """Raise an InputError if `metric` would take row counts for yields beside an unused weight column."""
    if metric.name in YIELDED and (columns := find_unused_weight_columns(origin)):
        raise InputError(
            f"{metric.name} would take row counts for yields, while {origin.source} has unused weights in "
            f"{listing(columns)}; sweep with --weight to use them, or with --drop if the row counts are the yields"
        )
