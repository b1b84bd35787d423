"""The levels of a category, and the spellings that stand for each."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from skort._models.tabular.columns import TEXT, RawColumn, factorize
from skort._models.tabular.parsing import PLAIN, parse, tidy

#: A column with more levels than this has many.
FEW_LEVELS = 16
#: A value that is in this many rows is no accident, and says little of any one row.
FREQUENT = 5
#: Codes up to this length, such as "a" and "A", may differ in case alone, if the rarer
#: has this share of their rows.
_SHORT, _TWIN_SHARE = 2, 0.1
_TRUTHS = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
_SYNONYMS = {"yes": "true", "no": "false"}


def spelled(x: Any) -> str:
    """Return a value's text, which for a number is the same in any type."""
    return str(int(x) if isinstance(x, float) and x.is_integer() else x)


def fold(text: str, keep_case: bool = False) -> str:
    """Drop spacing, Unicode form and case. This goes by characters, as exports do."""
    if text.isascii():
        return "".join((text if keep_case else text.lower()).split())
    return "".join([_fold_character(c, keep_case) for c in text])


@lru_cache(maxsize=1 << 12)
def _fold_character(c: str, keep_case: bool) -> str:
    c = unicodedata.normalize("NFKD", c)
    c = c if keep_case else unicodedata.normalize("NFKD", c.casefold())
    return "".join(c.split())


def _stem(text: str) -> str:
    """Return what all spellings of a level have in common. A blank's is empty."""
    folded = fold(text)
    stem = folded.removesuffix(".0" if folded[:-2].isdigit() else "")
    stem = stem.removesuffix(".") or folded
    return _SYNONYMS.get(stem, stem)


def merge_spellings(column: RawColumn) -> tuple[list[Any], np.ndarray]:
    """Return the levels, each in its commonest spelling, and each row's place there."""
    entries, codes = column.distinct()
    if column.holds != TEXT:
        return list(entries), codes
    texts = ["" if x is None else spelled(x) for x in entries]
    counts, stems = np.bincount(codes).tolist(), list(map(_stem, texts))
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for text, stem, n in zip(texts, stems, counts):
        if len(stem) <= _SHORT:
            cases[fold(text)][fold(text, keep_case=True)] += n
    twins = {
        cased
        for by_case in cases.values()
        for cased, n in by_case.most_common()[1:]
        if n >= max(FREQUENT, _TWIN_SHARE * by_case.total()) and cased.isalnum()
    }
    keys, merged = factorize(
        (cased,) if twins and (cased := fold(text, keep_case=True)) in twins else stem
        for text, stem in zip(texts, stems)
    )
    levels: list[Any] = [None] * len(keys)
    for i in np.argsort(np.negative(counts), kind="stable")[::-1].tolist():
        levels[merged[i]] = texts[i] if stems[i] else None
    return levels, merged[codes]


class Levels:
    """Numbers the values of a category. An unseen one gets the number of levels."""

    def __init__(self, levels: Sequence[Any], is_text: bool, folds: bool) -> None:
        self.is_text, self.folds, self.unseen = is_text, folds, len(levels)
        self.missing = levels.index(None) if None in levels else self.unseen
        self.exact = {x: i for i, x in enumerate(levels) if x is not None}
        for x, i in list(self.exact.items()):
            for alias in _other_forms(x) if is_text else _in_float32(x):
                self.exact.setdefault(alias, i)

    @cached_property
    def cased(self) -> dict[str, int]:
        """The levels that differ in case alone, folded but for their case."""
        short = {x: i for x, i in self.exact.items() if len(fold(x)) <= _SHORT}
        counts = Counter(map(fold, short))
        return {fold(x, True): i for x, i in short.items() if counts[fold(x)] > 1}

    @cached_property
    def folded(self) -> dict[str, int]:
        table = {"": self.missing}
        for text, i in self.exact.items():
            table.setdefault(fold(text), i)
        for text, i in list(table.items())[1:]:
            bare = text.removesuffix(".")
            for alias in next((x for x in _TRUTHS if bare in x), [bare]):
                table.setdefault(alias, i)
                table.setdefault(f"{alias}.", i)
        return table

    def __call__(self, column: RawColumn) -> np.ndarray:
        self._check_precision(column)
        entries, codes = column.distinct()
        numbers = list(map(self.number, entries))
        return np.array(numbers, np.min_scalar_type(self.unseen))[codes]

    def number(self, x: Any) -> int:
        if x is None:
            return self.missing
        if not self.is_text:
            if isinstance(x, str):
                x = parse(tidy(x), "numbers", PLAIN) if x.strip() else np.nan
            return self.missing if x != x else self.exact.get(x, self.unseen)
        if (found := self.exact.get(x := spelled(x))) is not None or not self.folds:
            return self.unseen if found is None else found
        if (found := self.cased.get(fold(x, keep_case=True))) is not None:
            return found
        return self.folded.get(fold(x), self.unseen)

    def _check_precision(self, column: RawColumn) -> None:
        values = column.values
        if values.dtype.kind != "f" or not self.folds:
            return
        limit = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if not len(large := values[np.abs(values) >= limit]):
            return
        codes = [int(x) for x in map(spelled, self.exact) if _is_code(x)]
        with np.errstate(over="ignore"):
            rounded = np.array(codes, np.float64).astype(values.dtype)
        for k in np.flatnonzero(np.isin(rounded, large)):
            if rounded[k].item() != codes[k]:
                raise ValueError(
                    f"Column {column.name!r} of X is {values.dtype}, which can't hold "
                    f"its category {codes[k]}. Pass it as integers or as text."
                )


def _is_code(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,40}", text) is not None


def _other_forms(text: str) -> Iterator[str]:
    """Yield what becomes of a level in a batch that was read as numbers."""
    if _is_code(text := text.strip()):
        yield from (str(int(text)), f"{int(text)}.0")
    elif re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", text):
        yield spelled(float(text))


def _in_float32(x: float) -> Iterator[float]:
    if x % 1 > 0:
        yield float(rounded := np.float32(x))
        yield float(str(rounded))
