"""Column names: how they are matched, and the names that have a known meaning."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from higgs_tune.errors import InputError, listing

HIGGS_FEATURES = (
    "lepton_pT",
    "lepton_eta",
    "lepton_phi",
    "missing_energy_magnitude",
    "missing_energy_phi",
    *(f"jet_{jet}_{part}" for jet in (1, 2, 3, 4) for part in ("pt", "eta", "phi", "b_tag")),
    *("m_jj", "m_jjj", "m_lv", "m_jlv", "m_bb", "m_wbb", "m_wwbb"),
)
HIGGS_HALF_TURN = 1.743  # the HIGGS files store φ = ±π as ±1.743
# The summed weights of signal and background in the ATLAS challenge.
ATLAS_TOTALS = (691.9886077, 410_999.8473219)

LABELS = ("label", "target", "class", "issignal", "signal", "prediction", "y")
IDS = ("eventid", "id", "eventnumber", "event", "evt", "evtnum", "entry")


def loose(name: str) -> str:
    """A name without what people change by accident: case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


class Names:
    """Looks up column names. Unless `is_exact`, a name also matches the only column that is loosely equal to it."""

    def __init__(self, names: Sequence[str], where: str, is_exact: bool = False) -> None:
        self.names = names
        self.where = where
        self.is_exact = is_exact
        self.loose_matches: dict[str, str] = {}  # each name that matched loosely so far, and its column
        self._alike: dict[str, list[str]] = {}
        for name in names:
            self._alike.setdefault(loose(name), []).append(name)

    def with_names(self, names: Iterable[str]) -> Names:
        """Return a lookup that has `names` too, and records its loose matches in this one."""
        extended = Names(list(dict.fromkeys([*self.names, *names])), self.where, self.is_exact)
        extended.loose_matches = self.loose_matches
        return extended

    def find(self, name: str) -> str | None:
        if self.is_exact:
            return name if name in self._alike.get(loose(name), ()) else None
        match = self.find_loosely(name)
        if match not in (None, name):
            self.loose_matches[name] = match
        return match

    def find_loosely(self, name: str) -> str | None:
        """Look up a conventional name, such as `label`, which has no one spelling."""
        alike = self._alike.get(loose(name), [])
        if name in alike:
            return name
        if len(alike) > 1:
            raise InputError(f"{self.where}: {name!r} could be any of the columns {listing(alike)}")
        return alike[0] if alike else None

    def first(self, candidates: Iterable[str]) -> str | None:
        return next((match for name in candidates if (match := self.find_loosely(name)) is not None), None)

    def require(self, requested: Sequence[str], purpose: str) -> list[str]:
        """Return the column of each requested name. A column that is requested by its own name serves no other."""
        matches = [self.find(name) for name in requested]
        exact_names = set(requested)
        absent = [
            name
            for name, match in zip(requested, matches, strict=True)
            if match is None or (match != name and match in exact_names)
        ]
        if absent:
            similar = [repr(column) for name in absent for column in self._alike.get(loose(name), [])]
            hint = (
                f"it has {listing(similar)}, but names must match exactly"
                if similar
                else f"it has {listing(self.names)}"
            )
            raise InputError(f"{self.where} has no column {listing(map(repr, absent), 40)} ({purpose}); {hint}")
        return [match for match in matches if match is not None]

    def matching(self, pattern: str) -> list[str]:
        """Return the column named `pattern`, or else all that match it, where * is any text and ? one character."""
        match = self.find(pattern)
        if match is not None or not re.search(r"[*?]", pattern):
            return [] if match is None else [match]
        normalize = str if self.is_exact else str.casefold
        pattern = normalize(pattern.replace("[", "[[]"))
        return [name for name in self.names if fnmatchcase(normalize(name), pattern)]

    def expand(self, patterns: Sequence[str], purpose: str) -> list[str]:
        self.require([pattern for pattern in patterns if not self.matching(pattern)], purpose)
        return list(dict.fromkeys(chain.from_iterable(map(self.matching, patterns))))

    def split_lists(self, texts: Sequence[str]) -> tuple[str, ...]:
        """Split each of `texts` at its commas, except at those within a column's name."""
        max_part_count = max((name.count(",") + 1 for name in self.names), default=1)
        names = []
        for text in texts:
            parts = text.split(",")
            while parts:
                counts = range(min(max_part_count, len(parts)), 1, -1)
                count = next((count for count in counts if loose(",".join(parts[:count])) in self._alike), 1)
                names.append(",".join(parts[:count]).strip())
                del parts[:count]
        return tuple(filter(None, names))

    @property
    def is_atlas(self) -> bool:
        return any(name in self._alike for name in ("dermassmmc", "prijetnum", "dermasstransversemetlep"))
