"""Options that the searching commands share."""

from typing import Any

import click
from click import option

from higgs_tune.cli.data_options import data
from higgs_tune.cli.types import COUNT, PATH, SHARE, together

METRICS_HELP = """\b
Metrics, where lower is better:
  cost          false alarms + --fn-cost × missed signal, in one held-out fold
  mse           half the mean squared difference between score and label
  logloss       minus the mean log of the probability given to the true class

\b
Metrics, where higher is better:
  accuracy      the share of rows called correctly
  f1            the harmonic mean of precision and signal efficiency
  ams           the ATLAS challenge's approximate median significance
  significance  the median discovery significance, given --background-error
  auc           the chance that a signal row outscores a background row
  ap            average precision: the area under the precision-recall curve
  recall        the share of signal found when --at-fpr of the background passes
  rejection     1 / the share of background that passes, at --at-efficiency
"""

metric_parameters = together(
    option(
        "--at-efficiency",
        type=float,
        metavar="SHARE",
        help="For rejection: the share of signal to keep.  [default: 0.5]",
    ),
    option(
        "--background-error",
        type=float,
        metavar="SHARE",
        help="For significance: the relative uncertainty of the background.  [default: 0]",
    ),
)
scoring = together(
    option(
        "--metric",
        metavar="NAME",
        help="What to judge by; see the list below.  "
        "[default: cost; without --fn-cost, accuracy for ridge and gradient descent, and a finished run's own]",
    ),
    option(
        "--fn-cost",
        type=float,
        metavar="RATIO",
        help="How many false alarms are as bad as one missed signal event.  "
        "[default: background events for each signal event]",
    ),
    option(
        "--at-fpr", type=float, metavar="SHARE", help="For recall: the share of background to let in.  [default: 0.01]"
    ),
    metric_parameters,
    option(
        "--cut",
        type=click.Choice(["tuned", "own"]),
        help="The score above which a row is called signal. tuned: the best for the metric. own: the model's "
        "default, such as 0.5.  [default: tuned]",
    ),
)
figures = option("--figures", is_flag=True, help="Also save each figure as PNG and PDF.")
running = together(
    option(
        "--out",
        type=PATH,
        metavar="DIR",
        help="The run folder; a run there is continued.  [default: under runs/, one for each search]",
    ),
    option(
        "--seed",
        type=click.IntRange(min=0),
        metavar="N",
        default=0,
        help="The random seed of folds and models.  [default: 0]",
    ),
    option("--cpus", type=COUNT, metavar="N", help="CPUs to use.  [default: all]"),
    option(
        "--engine",
        type=click.Choice(["auto", "local", "ray"]),
        help="Where fits run: on this machine without Ray, or on Ray. auto moves long runs to Ray.  "
        "[default: auto; ray for scripts and reproduce]",
    ),
    option("--dashboard", is_flag=True, help="Start Ray's dashboard for this machine only."),
    figures,
)
searching = together(
    data,
    scoring,
    option(
        "--set",
        "axes",
        metavar="NAME=V1,V2",
        multiple=True,
        help="The values to try for a hyperparameter, or a range to sample: NAME=LOW..HIGH[:log].",
    ),
    option(
        "--folds", type=int, metavar="N", help="Parts to split the rows into; each is held out in turn.  [default: 5]"
    ),
    option(
        "--repeats",
        type=int,
        metavar="N",
        help="Times to deal the folds afresh.  [default: 3; 1 for auto, --holdout, --time and --fold-by]",
    ),
    option("--holdout", type=SHARE, metavar="SHARE", help="Hold out this share of the rows, in place of folds."),
    option(
        "--duplicates",
        type=click.Choice(["auto", "together", "apart"]),
        default="auto",
        help="Identical rows are copies that share a fold (together), or separate events (apart). auto judges "
        "from the data.  [default: auto]",
    ),
    option(
        "--object",
        "objects",
        metavar="PT,ETA,PHI",
        multiple=True,
        help="A particle's columns, or MET,PHI, from which --set kinematics=true derives masses and angles.",
    ),
    running,
)
scheduler = option(
    "--scheduler",
    default="race",
    metavar="race|asha|optuna|none",
    help="How poor cells stop early. race: once they are unlikely to win. asha: by successive halving. "
    "optuna: by Optuna's pruner. none: never.  [default: race]",
)
sweeping = together(
    searching,
    scheduler,
    option("--trials", type=COUNT, metavar="N", help="Combinations to try where --set gives a range.  [default: 60]"),
    option(
        "--select",
        type=click.Choice(["best", "simplest"]),
        default="best",
        help="The winner: the best cell, or the simplest within one standard error of it.  [default: best]",
    ),
    option("--per", metavar="COLUMN", help="Fit one model for each value of a feature."),
)


def metric_changes(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of a Metric that the options set."""
    fields = {"name": "metric"} | {
        name: name for name in ("fn_cost", "cut", "at_fpr", "at_efficiency", "background_error")
    }
    return {field: given[name] for field, name in fields.items() if given.get(name) is not None}
