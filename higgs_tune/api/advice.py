"""Errors and flags advise in the command line's words. A caller in Python gets them in SweepCV's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from higgs_tune.errors import InputError, SweepError
from higgs_tune.runs.result import Flag, Result

_PARAMETERS = {
    "at-efficiency": "at_efficiency",
    "at-fpr": "at_fpr",
    "background-error": "background_error",
    "budget": "budget",
    "categorical": "categorical",
    "cpus": "n_jobs",
    "cut": "cut",
    "duplicates": "duplicates",
    "fn-cost": "fn_cost",
    "folds": "cv",
    "group": "groups",
    "metric": "scoring",
    "missing": "missing",
    "out": "out",
    "positive": "positive",
    "repeats": "repeats",
    "seed": "seed",
    "trials": "trials",
    "weight": "sample_weight",
}
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TAKE_A_WORD = ("cut", "duplicates", "metric")
_PHRASES = {
    "`higgs-tune auto`": "AutoClassifier",
    "`sweep xgb`": "SweepCV('xgb')",
    "Look at the features with `higgs-tune explore`": "Look at the features",
    "give --date-format, such as '%d/%m/%y',": "convert them to a date type,",
    "use --drop or --categorical": "leave it out of X, or name it in categorical",
    "use --drop": "leave it out of X",
    "with --drop if": "leave it out of X if",
    " with --drop": "",
}


def in_python(text: str) -> str:
    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    text = re.sub(r"sweep with --time (.+)\.$", r"sort the rows by \1 and pass cv=TimeSeriesSplit().", text)
    text = re.sub(r"--set \w+=\S+(?: --set \w+=\S+)*", _grid, text)
    text = re.sub(rf"--({'|'.join(_TAKE_A_WORD)}) (\w+)", lambda found: f"--{found[1]}={found[2]!r}", text)
    text = re.sub(rf"(--[a-z-]+) ({_NUMBER})", r"\1=\2", text)
    return re.sub(r"(?<![\w'-])--([a-z-]+)", lambda found: _PARAMETERS.get(found[1], found[0]), text)


def translate_flag(flag: Flag) -> Flag:
    return replace(flag, text=in_python(flag.text))


def translate_flags(result: Result) -> Result:
    return replace(result, flags=[translate_flag(flag) for flag in result.flags])


def _grid(options: re.Match[str]) -> str:
    axes = [f"{name!r}: {_axis(values)}" for name, values in re.findall(r"--set (\w+)=(\S+)", options[0])]
    return "{" + ", ".join(axes) + "}"


def _axis(text: str) -> str:
    bounds = re.fullmatch(rf"({_NUMBER})\.\.({_NUMBER})(:log)?", text)
    if bounds:
        return f"Range({bounds[1]}, {bounds[2]}{', log=True' if bounds[3] else ''})"
    values = [repr(value) if value.isalpha() else value for value in text.split(",")]
    return f"[{', '.join(values)}]"


@contextmanager
def errors_in_python() -> Iterator[None]:
    try:
        yield
    except (InputError, SweepError) as error:
        error.args = (in_python(str(error)),)
        raise
