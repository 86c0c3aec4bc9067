"""Recognises the columns that describe a row's origin or weight, and so must not be features by default."""

import re
from collections.abc import Sequence

from higgs_tune.data.names import IDS, loose

EVENT_WEIGHT = "an event weight (see --weight)"
_NORMALIZATION = "an event weight's normalisation (see --weight)"
_SIMULATION_WORDS = (
    "mc|gen|generator|lhe|pdf|ps|pu|pileup|prw|btag|btagging|ctag|ftag|jvt|prefire|prefiring|lumi|luminosity|xsec|xs"
    "|event|evt|sum|sumof|nominal|trigger|trig|lepton|muon|electron|sf|qcd|ewk|isr|fsr|toppt|kaggle"
)
_WEIGHT_WORDS = "(re)?weights?|wgt"
# These are matched against a name in lower case, without spaces or underscores.
_ROLE_PATTERNS = {
    "a saved row index": r"|index|level0|unnamed:[\d.]+|\(unnamed1\)|indexlevel\d+|row(id|names?|num|number)",
    "an id": "|".join(
        (*IDS, "run", "(random)?runnumber", "lumi", "lumiblock", "luminosityblock", "(mc)?channelnumber", "(mc)?dsid")
    ),
    EVENT_WEIGHT: rf"(sample|total|{_SIMULATION_WORDS})?({_WEIGHT_WORDS})|({_WEIGHT_WORDS})({_SIMULATION_WORDS})"
    r"|scalefactor.+|scale1fb",
    _NORMALIZATION: r"(mc|gen|sample)?(xsec|xsection)(pb|fb)?|(gen(event)?)?sumw2?|filt(er)?eff(iciency)?",
    "the challenge's split": "kaggleset",
}
# These have other meanings in other tables, such as body weight, so they count only beside a simulation's columns.
_SIMULATION_ROLE_WORDS = {
    EVENT_WEIGHT: rf"{_WEIGHT_WORDS}|sf|scale factor",
    _NORMALIZATION: "cross ?section|xsec|xs|k ?factor",
}
_SIMULATION_IDS = {"eventnumber", "runnumber", "luminosityblock", "lumiblock", "mcchannelnumber", "dsid", "xsec"}


def find_bookkeeping_columns(names: Sequence[str]) -> dict[str, str]:
    """Return the role of each bookkeeping column among `names`, which are all the columns of one table."""
    words = {name: split_words(name) for name in names}
    weights = [name for name in names if _has_word(words[name], _WEIGHT_WORDS)]
    simulation_weights = [name for name in weights if _has_word(words[name], _SIMULATION_WORDS)]
    is_simulation = simulation_weights or _SIMULATION_IDS & set(map(loose, names))

    roles = {}
    for name in names:
        key = loose(name)
        candidates = [role for role, pattern in _ROLE_PATTERNS.items() if re.fullmatch(pattern, key)]
        if is_simulation:
            candidates += [role for role, pattern in _SIMULATION_ROLE_WORDS.items() if _has_word(words[name], pattern)]
        if candidates:
            roles[name] = candidates[0]
    return roles


def split_words(name: str) -> str:
    """Return `LHEWeight_nominal` as `lhe weight nominal`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _has_word(words: str, pattern: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words))
