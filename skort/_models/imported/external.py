"""Loading the tensors that a model keeps in files beside it."""

from __future__ import annotations

from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from skort._models.imported.editing import tensors_in


def load_external_data(model: onnx.ModelProto, path: Path | None) -> None:
    """Put the data into the model, which was read from `path`."""
    tensors = [x for x in tensors_in(model.graph) if uses_external_data(x)]
    if not tensors:
        return
    names = {e.value for x in tensors for e in x.external_data if e.key == "location"}
    where = f"The model keeps its weights in the external data {sorted(names)}"
    if path is None:
        raise ValueError(f"{where}, which is not loaded. Pass the model's path.")
    files = {name: _located(name, path, where) for name in names}
    for tensor in tensors:
        try:
            info = ExternalDataInfo(tensor)
            tensor.raw_data = _read(files[info.location], info.offset or 0, info.length)
        except (KeyError, OSError, ValueError) as error:
            raise ValueError(
                f"{where}, which is truncated or unreadable: {error}"
            ) from None
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def _located(name: str, model: Path, where: str) -> Path:
    """Return the real file, which must lie in the model's folder.

    In a model hub's cache both files are links into other folders. So the one that the
    model really is in counts as well, and so do the cache's stores of blobs.
    """
    file = (model.parent / name).resolve()
    folder = model.parent.resolve()
    folders = folder, model.resolve().parent, *_blob_stores(folder)
    if Path(name).is_absolute() or not any(map(file.is_relative_to, folders)):
        raise ValueError(f"{where}, but {name!r} lies outside the model's folder.")
    if not file.is_file():
        raise FileNotFoundError(
            f"{where}, which is missing from {str(model.parent)!r}."
        )
    return file


def _blob_stores(folder: Path) -> list[Path]:
    """Return those of huggingface_hub, for `<cache>/<kind>--<name>/snapshots/...`."""
    return [
        owner / "blobs"
        for above in folder.parents
        if above.name == "snapshots" and "--" in above.parent.name
        for owner in (above.parent, above.parent.parent)
    ]


def _read(file: Path, offset: int, length: int | None) -> bytes:
    left = file.stat().st_size - offset
    if not 0 <= (length := left if length is None else length) <= left:
        raise ValueError(f"{length} bytes at {offset} are not all in the file")
    with file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(length)
