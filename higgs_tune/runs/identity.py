"""Compares the identity of a stored run with that of the run that would continue it, and says what differs.

An identity maps the name of each setting that stored scores depend on to its value. `provenance` holds the rest.
"""

import shlex
from dataclasses import dataclass, field, replace
from typing import Any

from higgs_tune.errors import listing

PROVENANCE = "provenance"
# The parts of an identity that one option sets, under that option's name.
_OPTIONS = ("seed", "metric", "fn-cost", "cut", "duplicates", "at-fpr", "at-efficiency", "background-error")
_MAX_LISTED_CHANGES = 4


@dataclass(frozen=True)
class Provenance:
    """The code behind a run's stored scores."""

    code: dict[str, str]  # `Fingerprint.digests` of the user's code; empty for a built-in family
    libraries: dict[str, str]  # the version of each library that fits
    environment: dict[str, str]  # other versions, which seldom change a score
    is_complete: bool  # see `Fingerprint`
    # Labels in `code` whose values can change without an edit: paths, and what the fits modify, such as a cache.
    volatile_labels: list[str] = field(default_factory=list)

    def list_changes(self, current: Provenance) -> list[str]:
        """Return the differences from `current` that forbid reusing the stored scores."""
        changes = [
            f"{name} version (was {version}, now {current.libraries[name]})"
            for name, version in self.libraries.items()
            if current.libraries.get(name, version) != version
        ]
        if self.libraries.get("python") != current.libraries.get("python") and changes:
            return changes  # all bytecode differs
        labels = [label for label in self.list_changed_labels(current.code) if not self._is_volatile(label, current)]
        # What is only added or removed follows from an edit to the code that refers to it.
        edited_labels = [label for label in labels if label in self.code and label in current.code]
        return changes + [self._describe_change(label, current) for label in edited_labels or labels]

    def list_changed_labels(self, code: dict[str, str]) -> list[str]:
        return [label for label in self.code | code if self.code.get(label) != code.get(label)]

    def _is_volatile(self, label: str, current: Provenance) -> bool:
        return label in self.volatile_labels or label in current.volatile_labels

    def _describe_change(self, label: str, current: Provenance) -> str:
        if label not in self.code or label not in current.code:
            return f"{label} ({'removed' if label in self.code else 'added'})"
        if self.code[label].startswith("#") or current.code[label].startswith("#"):
            return label
        return f"{label} (was {self.code[label]}, now {current.code[label]})"

    def is_certainly_equal(self, current: Provenance) -> bool:
        """Return whether the stored scores can be reused without a check, given that `list_changes` is empty."""
        return current.is_complete and self.code == current.code and self.environment == current.environment

    def merge(self, current: Provenance) -> Provenance:
        """Return `current`, with what it lacks about stored cells that are no longer in the grid."""
        volatile_labels = sorted({*self.volatile_labels, *current.volatile_labels})
        return replace(current, libraries=self.libraries | current.libraries, volatile_labels=volatile_labels)


def describe_changed_settings(stored: dict[str, Any], current: dict[str, Any]) -> str | None:
    """Return the settings that differ and how to continue the stored run, or None if there is no difference."""
    changed = [name for name in current if name != PROVENANCE and stored.get(name, current[name]) != current[name]]
    if not changed:
        return None
    differences = [f"{name} (was {stored[name]}, now {current[name]})" for name in changed if name != "features"]
    options = [f"--{name} {stored[name]}".removesuffix(".0") for name in changed if name in _OPTIONS]
    unexplained = set(changed) - set(_OPTIONS)
    if "features" in changed:
        removed = [name for name in stored["features"] if name not in current["features"]]
        added = [name for name in current["features"] if name not in stored["features"]]
        names = f"had {listing(removed) or 'no others'}, now has {listing(added) or 'no others'}"
        differences.append(f"features ({names if removed or added else 'in another order'})")
        if added and not removed:
            options.append(f"--features {shlex.quote(','.join(stored['features']))}")
            unexplained -= {"features", "data"}
    hint = "choose another --out" + ("" if unexplained else f", or continue it with {' '.join(options)}")
    if set(changed) <= {"metric", "fn-cost"}:
        hint += ", or re-rank it with `higgs-tune report`"
    return f"{listing(differences)}; {hint}"


def describe_changed_code(stored: Provenance, current: Provenance) -> str | None:
    changes = stored.list_changes(current)
    return listing(changes, _MAX_LISTED_CHANGES) if changes else None
