"""Scores the columns in a folder with its ONNX model, as a program with only onnxruntime and NumPy would."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

TYPES = {"tensor(double)": np.float64, "tensor(int64)": np.int64, "tensor(string)": object}


def score(folder):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    with np.load(folder / "columns.npz") as columns:
        inputs = {column.name: columns[column.name].astype(TYPES[column.type]) for column in session.get_inputs()}
    score, prediction = session.run(["score", "prediction"], inputs)
    singly = [session.run(["score"], {name: values[[row]] for name, values in inputs.items()}) for row in range(20)]
    np.savez(folder / "outputs.npz", score=score, prediction=prediction, singly=np.ravel(singly))


if __name__ == "__main__":
    score(Path(sys.argv[1]))
    assert not {"higgs_tune", "xgboost", "onnx", "scipy", "pandas"} & sys.modules.keys()
