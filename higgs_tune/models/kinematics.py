"""Features derived from the pt, η and φ of the objects in an event."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from higgs_tune.data.expression_evaluator import evaluate_on_arrays
from higgs_tune.data.expressions import column_names, parse, quoted
from higgs_tune.data.names import HIGGS_HALF_TURN, Names
from higgs_tune.errors import InputError

MOST_OBJECTS = 10  # pairs grow as the square
_CHUNK_ROWS = 16_384
_MISSING_ENERGY = re.compile(r"met(?![a-z])|miss", re.IGNORECASE)
_MASS = re.compile(r"^m_|mass", re.IGNORECASE)
Objects = list[list[int]]  # columns: [pt, η, φ] of a visible object, [magnitude, φ] of the missing energy, or [mass]


class _Particle(NamedTuple):
    name: str
    pt: str  # these three are expressions
    eta: str
    phi: str


def find_objects(features: Sequence[str], named: Sequence[str] = (), categorical: Collection[str] = ()) -> Objects:
    codes = {position for position, name in enumerate(features) if name in categorical}
    directed = _directed_objects(features, named)
    objects = [columns for columns in directed if codes.isdisjoint(columns)]
    if named and objects != directed:
        raise InputError("--object takes columns of numbers, not of categories")
    masses = [[position] for position, name in enumerate(features) if _MASS.search(name) and position not in codes]
    return objects + masses[:MOST_OBJECTS] if objects else []


def _directed_objects(features: Sequence[str], named: Sequence[str]) -> Objects:
    columns = Names(features, "the data")
    if named:
        groups = [columns.require([name.strip() for name in group.split(",")], "named by --object") for group in named]
        if any(len(group) not in (2, 3) for group in groups):
            raise InputError("--object takes PT,ETA,PHI columns, or MAGNITUDE,PHI for the missing energy")
        return [[features.index(name) for name in group] for group in groups]

    visible, missing = [], []
    for position, name in enumerate(features):
        if len(parts := re.split("phi", name, flags=re.IGNORECASE)) != 2:
            continue
        pt, eta = (columns.first(word.join(parts) for word in words) for words in (("pt", "et"), ("eta",)))
        if _MISSING_ENERGY.search(name):
            if size := pt or columns.first(word.join(parts) for word in ("magnitude", "met", "")):
                missing.append([features.index(size), position])
        elif pt and eta:
            visible.append([features.index(pt), features.index(eta), position])
    return visible[:MOST_OBJECTS] + missing[:1]


def half_turn(x: np.ndarray, objects: Objects) -> float:
    """What the φ columns store for π: radians, degrees, or the HIGGS files' rescaled angle."""
    widest = np.fmax.reduce(abs(x[:, [columns[-1] for columns in objects if len(columns) > 1]]), axis=None, initial=0)
    return 180.0 if widest > 7 else HIGGS_HALF_TURN if 1.6 < widest < 1.75 else np.pi


def derived_features(features: Sequence[str], objects: Objects, half: float) -> dict[str, str]:
    """Named expressions: abs(η), each pair's ΔR and mass, Δφ to the missing energy, sums of pt, mass differences."""
    names = [[features[column] for column in columns] for columns in objects]
    visible = [_Particle(_stem(pt), *map(quoted, (pt, *rest))) for pt, *rest in names if len(rest) == 2]
    missing = [_Particle(_stem(size), quoted(size), "0", quoted(rest[0])) for size, *rest in names if len(rest) == 1]
    masses = [mass for mass, *rest in names if not rest]

    def delta_phi(first: _Particle, second: _Particle) -> str:
        return f"abs(phi_mpi_pi(abs({first.phi} - {second.phi}) * {np.pi / half!r}))"

    derived = [(f"abs_eta_{one.name}", f"abs({one.eta})") for one in visible]
    for one, other in combinations(visible, 2):
        along, around = f"min(abs({one.eta} - {other.eta}), 20)", delta_phi(one, other)
        squared_mass = f"2 * abs({one.pt} * {other.pt}) * (cosh({along}) - cos({around}))"  # of two massless objects
        derived.append((f"dR_{one.name}_{other.name}", f"hypot({along}, {around})"))
        derived.append((f"mass_{one.name}_{other.name}", f"sqrt(max({squared_mass}, 0))"))
    derived += [(f"dphi_{one.name}_{met.name}", delta_phi(one, met)) for met, one in product(missing, visible)]
    if len(visible) > 1:
        total = " + ".join(f"Alt$({one.pt}, 0)" for one in visible)
        derived.append(("sum_pt", total))
        derived += [(f"sum_pt_with_{met.name}", f"{total} + {met.pt}") for met in missing]
    derived += [(f"{one}_minus_{other}", f"{quoted(one)} - {quoted(other)}") for one, other in combinations(masses, 2)]

    unique: dict[str, str] = {}
    for name, expression in derived:
        while name in unique or name in features:
            name += "_"
        unique[name] = expression
    return unique


def _stem(column: str) -> str:
    """An object's name, from that of its pt."""
    return re.sub(r"[\W_]*(pt|magnitude)(?![a-z])", "", column, flags=re.IGNORECASE).strip("_") or column


def with_derived(x: np.ndarray, features: Sequence[str], derived: Mapping[str, str]) -> np.ndarray:
    """Append a column for each expression."""
    if not derived:
        return x
    trees = [parse(expression) for expression in derived.values()]
    used = set().union(*map(column_names, trees))
    wider = np.empty((len(x), x.shape[1] + len(trees)), x.dtype)
    wider[:, : x.shape[1]] = x
    for start in range(0, len(x), _CHUNK_ROWS):
        chunk = x[start : start + _CHUNK_ROWS]
        columns = {name: chunk[:, at].copy() for at, name in enumerate(features) if name in used}
        values = np.array([evaluate_on_arrays(tree, columns) for tree in trees])
        wider[start : start + _CHUNK_ROWS, x.shape[1] :] = values.T
    return wider
