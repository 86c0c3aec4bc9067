"""A model's files, in this format and earlier ones. Nothing is pickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError
from higgs_tune.files import read_json, replacing, write_json
from higgs_tune.models import find_family
from higgs_tune.models.calibration import Calibration
from higgs_tune.models.family import Family, State
from higgs_tune.models.kinematics import derived_features
from higgs_tune.models.model import Fit, Model, Part
from higgs_tune.models.pipeline import Routing
from higgs_tune.models.preparation import Preparation
from higgs_tune.models.probe import compute_probe_scores, validate_probe_scores
from higgs_tune.models.row_hashes import RowHashes
from higgs_tune.transactions import open_transaction, recover_transaction

FORMAT_VERSION = 3
MODEL_DIRECTORY = "model"  # within a run directory
DESCRIPTION = "model.json"
_ARRAYS = "arrays.npz"


def write_model(model: Model, directory: Path) -> None:
    """Save `model`. An existing model in `directory` is replaced atomically, and other files are kept."""
    _recover_model(directory)
    if (directory / MODEL_DIRECTORY / DESCRIPTION).exists():
        raise InputError(
            f"cannot save to {directory}: load_model would open {directory / MODEL_DIRECTORY}; choose another directory"
        )
    if not (directory / DESCRIPTION).exists():
        _write_files(model, directory)
        return
    with open_transaction(directory, [DESCRIPTION]) as transaction:
        _write_files(model, transaction.staging_directory)
        transaction.obsolete_files.update(model_files(directory))


def _write_files(model: Model, directory: Path) -> None:
    """Write the description last: a directory without one holds no model."""
    exports = _exports(model)
    arrays: State = {} if model.row_hashes is None else {"row_hashes": model.row_hashes.hashes}
    for index, state in enumerate(model.states):
        arrays |= {f"{index}/{name}": values for name, values in state.items()}
    for name, content in exports.items():
        with replacing(directory / name) as partial:
            partial.write_bytes(content)
    with replacing(directory / _ARRAYS) as partial, partial.open("wb+") as file:
        np.savez(file, allow_pickle=False, **arrays)
        arrays_checksum = _compute_checksum(file)
    description = {
        "format_version": FORMAT_VERSION,
        "family": model.family.name,
        "params": model.params,
        "steps": model.steps,
        "cut": model.cut,
        "schema": model.schema.to_json(),
        "fold_by": model.fold_by,
        "exports": list(exports),
        "arrays_checksum": arrays_checksum,
        "probe_scores": compute_probe_scores(model),
        "chance_of_equal_rows": model.row_hashes and model.row_hashes.chance,
        "calibration": model.calibration and asdict(model.calibration),
        "fits": [_fit_to_json(fit) for fit in model.fits],
    }
    write_json(directory / DESCRIPTION, description)


def _compute_checksum(arrays_file: BinaryIO) -> int:
    """Combine the CRCs that the archive stores. zipfile verifies each one when it reads that array."""
    with zipfile.ZipFile(arrays_file) as archive:
        return zlib.crc32(repr([(member.filename, member.CRC) for member in archive.infolist()]).encode())


def _exports(model: Model) -> dict[str, bytes]:
    exports: dict[str, bytes] = {}
    for fold, fit in enumerate(model.fits):
        for at, part in enumerate(fit.parts):
            prefix = "" if model.fold_by is None else f"fold-{fold}-"
            prefix += "" if fit.routing.column is None else f"part-{at}-"
            files = part.export(model.family, model.params)
            exports |= {prefix + name: content for name, content in files.items()}
    return exports


def load_model(folder: str | Path, family: Family | None = None) -> Model:
    """Open the model of a run directory, or a `model` directory on its own. A custom family must be passed in."""
    try:
        return _read_model(_find_model_directory(Path(folder)), family)
    except _UnreadableModelError:
        # Another process may have replaced the model between two reads. Damage fails again.
        return _read_model(_find_model_directory(Path(folder)), family)


class _UnreadableModelError(InputError):
    pass


def _recover_model(directory: Path) -> None:
    """Complete an interrupted `Model.save` to `directory`, or an interrupted publication of the run that holds it."""
    if directory.name == MODEL_DIRECTORY:
        recover_transaction(directory.parent)
    recover_transaction(directory)


def _find_model_directory(directory: Path) -> Path:
    _recover_model(directory)
    recover_transaction(directory / MODEL_DIRECTORY)
    for candidate in (directory / MODEL_DIRECTORY, directory):
        if (candidate / DESCRIPTION).is_file():
            return candidate
    raise _UnreadableModelError(f"{directory} holds no model; name the --out directory of a sweep that has finished")


def _read_model(directory: Path, family: Family | None) -> Model:
    with _reporting_damage(directory / DESCRIPTION):
        saved = _read_description(directory)
        schema = Schema.from_json(saved["schema"], saved["format_version"])
        fits = [_fit_from_json(fit, schema) for fit in saved["fits"]]
        family = family or find_family(saved["family"])
        model = Model(family, saved["params"], saved["steps"], schema, float(saved["cut"]), fits)
        model.fold_by = saved["fold_by"]
        model.calibration = saved["calibration"] and Calibration(**saved["calibration"])
    with _reporting_damage(directory / _ARRAYS), (directory / _ARRAYS).open("rb") as file:
        checksum = _compute_checksum(file)
        if saved.get("arrays_checksum", checksum) != checksum:  # formats 1 and 2 store none
            raise ValueError(f"its checksum differs from that in {DESCRIPTION}")
        file.seek(0)
        for key, values in np.load(file, allow_pickle=False).items():
            if key == "row_hashes":
                model.row_hashes = RowHashes(values, saved["chance_of_equal_rows"])
            else:
                index, name = key.split("/", 1)
                model.states[int(index)][name] = values
    validate_probe_scores(model, saved.get("probe_scores"), directory)
    return model


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Convert whatever parsing `path` raises to one InputError. json, zipfile and NumPy raise a dozen types."""
    try:
        yield
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise _UnreadableModelError(
            f"{path} is damaged ({cause}); restore it from a copy, or run the sweep's command again"
        ) from error


def model_files(folder: str | Path) -> list[str]:
    """The names of the files in a `model` folder that `save` wrote."""
    folder = Path(folder)
    if not folder.is_dir():
        return []
    try:
        ours = [DESCRIPTION, _ARRAYS, *_read_description(folder)["exports"]]
    except OSError, ValueError, KeyError, TypeError, AttributeError:  # the description is lost or damaged
        ours = [DESCRIPTION, _ARRAYS]
    return sorted(path.name for path in folder.iterdir() if path.name in ours and path.is_file())


def require_known_format(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has format {version}, from a later higgs-tune than this one; upgrade to open it")


def _fit_to_json(fit: Fit) -> dict[str, Any]:
    parts = [{"odds": part.odds, "preparation": part.preparation.to_json()} for part in fit.parts]
    return {"per": asdict(fit.routing), "parts": parts}


def _fit_from_json(saved: dict[str, Any], schema: Schema) -> Fit:
    parts = [
        Part(Preparation.from_json(part["preparation"], schema.features), {}, part["odds"]) for part in saved["parts"]
    ]
    return Fit(Routing(**saved["per"]), parts)


def _read_description(folder: Path) -> dict[str, Any]:
    saved = read_json(folder / DESCRIPTION)
    require_known_format(saved["format_version"], folder)
    return _from_format_1(saved) if saved["format_version"] == 1 else saved


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    parts = []
    for steps in saved["parts"]:
        derived = derived_features(saved["features"], steps.pop("objects"), steps.pop("half_turn"))
        parts.append({"odds": 1.0, "preparation": steps | {"derived": derived}})
    prefixes = [""] if saved["per_column"] is None else [f"part-{at}-" for at in range(len(parts))]
    return saved | {
        "schema": {name: saved[name] for name in ("features", "dtype", "missing")},
        "fold_by": None,
        "exports": [f"{prefix}xgboost.ubj" for prefix in prefixes if saved["family"] == "xgb"],
        "calibration": None,
        "fits": [{"per": {"column": saved["per_column"], "values": saved["per_values"]}, "parts": parts}],
    }
