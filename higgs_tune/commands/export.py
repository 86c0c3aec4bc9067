"""Writes a run's model as an ONNX file."""

from importlib.util import find_spec
from pathlib import Path

from higgs_tune.errors import InputError, listing
from higgs_tune.files import replacing
from higgs_tune.models.storage import load_model

_LARGEST_FILE = 2**31 - 1  # of a protocol buffer


def export_model(folder: Path, out: Path) -> str:
    """Returns what the file takes and gives."""
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, which {out.name!r} does not")
    if find_spec("onnx") is None:
        raise InputError("export needs the onnx package: pip install onnx")
    from onnx import TensorProto

    from higgs_tune.export.model import to_onnx

    model = load_model(folder)
    exported = to_onnx(model)
    if exported.ByteSize() > _LARGEST_FILE:
        raise InputError("cannot export this model: it is larger than the 2 GB that an ONNX file can hold")
    with replacing(out) as partial:
        partial.write_bytes(exported.SerializeToString())

    dates = set(map(model.schema.source, model.schema.calendar))
    kinds: dict[str, list[str]] = {}
    for column in exported.graph.input:
        tensor = column.type.tensor_type
        kind = f"{TensorProto.DataType.Name(tensor.elem_type).lower()}[rows]"
        if len(tensor.shape.dim) == 2 and model.schema.operand_types.get(column.name, "list") != "list":
            kind = kind.replace("[rows]", "[rows, 1]")
        elif len(tensor.shape.dim) == 2:
            kind = "double[rows, elements], padded with NaN"
        elif column.name in dates:
            kind += ", seconds since 1970"
        kinds.setdefault(kind, []).append(column.name)
    inputs = [f"  input {kind}: {listing(names, 40)}" for kind, names in kinds.items()]
    outputs = [f"  output float[rows]: score{f', NaN unless {model.schema.where}' if model.schema.where else ''}"]
    outputs.append(f"  output int64[rows]: prediction, 1 where score > {model.cut:.6g}")
    return "\n".join([f"Wrote {out}", *inputs, *outputs])
