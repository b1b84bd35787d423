"""Exports against Python's `predict`, and what their guards cost.

Run it as ``python -m benchmarks.serving``.
"""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import skort
from benchmarks.measure import duration, print_table, ratio
from skort._runtime.library import ort

_N_TERMS, _N_ROWS = 100_000, 10_000
#: For text, an export may take so many times Python's time, and its guards this share.
_MAX_RATIO, _MAX_SHARE = 5, 0.2


def cases() -> Iterator[tuple[str, Any, Any]]:
    """Yield a name, a fitted classifier, and rows for it."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=_N_ROWS)
    one = {"n_threads": 1, "max_iter": 1, "random_state": 0}
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (_N_TERMS, 7))
    words = np.reshape(["".join(word) for word in letters], (_N_ROWS, -1))
    titles = [" ".join(row).title() for row in words]
    for name, *steps in [
        ("TF-IDF, linear", TfidfVectorizer(), skort.ORTSGDClassifier(**one)),
        (
            "TF-IDF, MLP",
            TfidfVectorizer(),
            skort.ORTMLPClassifier(batch_size=2000, **one),
        ),
        ("hashing, linear", HashingVectorizer(), skort.ORTSGDClassifier(**one)),
    ]:
        yield f"text: {name}", make_pipeline(*steps).fit(titles, y), titles

    numbers = pd.DataFrame(rng.normal(size=(_N_ROWS, 12))).add_prefix("number ")
    numbers = numbers.mask(rng.random(numbers.shape) < 0.05)
    towns = pd.DataFrame(rng.choice(words[:2].ravel(), (_N_ROWS, 4))).add_prefix(
        "town "
    )
    frame = numbers.join(towns)
    for name, last in [
        ("linear", skort.ORTSGDClassifier),
        ("MLP", skort.ORTMLPClassifier),
    ]:
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), list(numbers)),
            (OneHotEncoder(), list(towns)),
        )
        yield f"frame: {name}", make_pipeline(columns, last(**one)).fit(frame, y), frame

    frame = frame.assign(
        day=pd.Timestamp("2020") + pd.to_timedelta(y + frame.index, "h")
    )
    yield "tabular", skort.ORTTabularClassifier(**one).fit(frame, y), frame


def feeds(exported: onnx.ModelProto, rows: Any) -> dict[str, np.ndarray]:
    described = {entry.key: entry.value for entry in exported.metadata_props}["inputs"]
    frame, result = pd.DataFrame(rows), {}
    for entry in json.loads(described):
        column = frame[entry["columns"]]
        if "unit" in entry:
            column = (column - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
        values = column.to_numpy(object if entry["dtype"] == "str" else float)
        result[entry["name"]] = np.ascontiguousarray(values)
    return result


def without_guards(exported: onnx.ModelProto) -> onnx.ModelProto:
    """Return the export without its branch and the nodes that only feed that."""
    model = onnx.ModelProto()
    model.CopyFrom(exported)
    needed, kept = {output.name for output in model.graph.output}, []
    for node in reversed(exported.graph.node):
        if node.op_type == "If":
            node = onnx.helper.make_node("Constant", [], node.output, value_ints=[0])
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            kept.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(kept[::-1])
    return model


def server(exported: onnx.ModelProto) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(exported.SerializeToString(), options)


def in_turn(*functions: Callable[[], object], rounds: int = 31) -> list[list[float]]:
    """Return each function's processor times, for the second of two calls in a row."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for own, function in zip(times, functions):
            function()
            start = time.process_time()
            function()
            own.append(time.process_time() - start)
    return times


def rows() -> Iterator[list[str]]:
    for name, model, X in cases():
        exported = skort.to_onnx(model, X[:100])
        sessions = server(exported), server(without_guards(exported))
        is_text = name.startswith("text")
        for n in (1, 500, 1000) if is_text else (1, 1000):
            fed = feeds(exported, X[:n])
            assert np.array_equal(sessions[0].run(None, fed)[0], model.predict(X[:n]))
            runs = [partial(session.run, None, fed) for session in sessions]
            python, served = in_turn(partial(model.predict, X[:n]), runs[0])
            # Apart from Python's, after which a run finds the caches cold.
            guarded, bare = in_turn(*runs)
            slowdown, share = ratio(served, python), 1 - ratio(bare, guarded)
            is_met = not (is_text and slowdown > _MAX_RATIO)
            is_met &= n < 1000 or share <= _MAX_SHARE
            figures = (
                duration(python),
                duration(served),
                f"{slowdown:.2f}",
                f"{share:.0%}",
            )
            yield [name, f"{n:,}", *figures, "yes" if is_met else "**no**"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["model", "rows", "Python", "export", "ratio", "guards' share", "met"]
    with threadpool_limits(1):
        print_table("Serving, on one thread", header, rows())
