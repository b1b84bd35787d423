"""Running an export as a server would, with nothing but onnxruntime and numpy.

As a script it runs every export in a folder.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime


def serve(model_bytes, table):
    """Return the outputs by name, for a mapping of columns to their values."""
    return run_on(open_session(model_bytes), table)


def open_session(model_bytes):
    return onnxruntime.InferenceSession(model_bytes)


def run_on(session, table):
    feeds = {}
    metadata = session.get_modelmeta().custom_metadata_map
    # An estimator's own export takes all columns at once.
    whole = [{"name": "X", "columns": list(table), "dtype": "float64"}]
    for entry in json.loads(metadata["inputs"]) if "inputs" in metadata else whole:
        columns = [table[column] for column in entry["columns"]]
        if entry["dtype"] == "str":
            columns = [
                [v if isinstance(v, str) else entry["missing"] for v in column]
                for column in columns
            ]
        dtype = object if entry["dtype"] == "str" else entry["dtype"]
        feeds[entry["name"]] = np.array(columns, dtype).T
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds)))


if __name__ == "__main__":
    for path in Path(sys.argv[1]).glob("*.onnx"):
        table = pickle.loads(path.with_suffix(".table").read_bytes())
        outputs = serve(path.read_bytes(), table)
        path.with_suffix(".outputs").write_bytes(pickle.dumps(outputs))
    assert not {"skort", "sklearn", "skl2onnx", "pandas"} & set(sys.modules)
