"""Warnings about text that is probably not what the user takes it for."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from skort._models.tabular.columns import Column
from skort._runtime.warning import warn

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?"
    r"(?:\d{4}([-/.])\d{1,2}\1\d{1,2}|\d{1,2}([-/.]) ?\d{1,2}\2 ?(?:\d{4}|\d\d)"
    rf"|{_DAY}\.?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
    r"(?:[t ,]+\d.*)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"[-+\u2212($€£\s]*[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?[-)%$€£\s]*"
)
#: The share of a column's rows that makes it a suspect.
_MOST = 0.8
_SAMPLE_ROWS = 200
#: In fewer rows than this, distinct values are no sign of an identifier.
_MIN_ROWS = 20


def check_training_text(column: Column, is_declared: bool) -> None:
    """Warn of a column of text. One that `is_declared` a category may look any way."""
    texts = [text for text in column.texts if text is not None]
    subject = f"Column {column.name!r} of X"
    if not is_declared:
        step = len(column.values) // _SAMPLE_ROWS + 1
        sample = [column.texts[code] for code in column.values[::step]]
        present = [text.strip() for text in sample if text and text.strip()]
        for pattern, kind, remedy in (
            (_DATE, "dates", "Parse it, as pandas.to_datetime does"),
            (_NUMBER, "numbers", "Convert it, minding decimal commas and spaces"),
        ):
            found = [text for text in present if pattern.fullmatch(text)]
            if len(found) > _MOST * len(present):
                return warn(
                    f"{subject} holds text that looks like {kind}, such as "
                    f"{found[0]!r}, and is read as categories. {remedy}, or name it "
                    "in categorical_features."
                )
    counts = np.bincount(column.values)[[text is not None for text in column.texts]]
    if counts.sum() >= _MIN_ROWS and (counts == 1).sum() > _MOST * counts.sum():
        return warn(
            f"{subject} looks like an identifier: most of its values occur once, and "
            "nothing can be learnt from those. Drop it."
        )
    first: dict[str, str] = {}
    for text in texts:
        if (other := first.setdefault(_plain(text), text)) != text:
            return warn(
                f"{subject} has the categories {other!r} and {text!r}, which differ "
                "only in details such as case or spacing. They are kept apart."
            )


def check_unseen_text(
    name: str | int, unseen: Iterable[str], known: Iterable[str | None]
) -> None:
    if not (by_plain := {_plain(text): text for text in unseen}):
        return
    for level in known:
        if level is not None and (text := by_plain.get(_plain(level))) is not None:
            return warn(
                f"Column {name!r} of X has {text!r}, which is read as an unseen "
                f"category. It differs from the known {level!r} only in details such "
                "as case or spacing."
            )


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
