"""A table to train on, and rows of the kinds that a server meets later."""

import numpy as np
import pandas as pd

NUMBERS = ["size", "weight", "visits", "year", "latitude"]
SENTENCES = [
    "Un café crème, s'il vous plaît",
    "the tea and the cake are on the table",
    "green tea with no cake",
    "Москва не сразу строилась",
    "Η οδός είναι κλειστή, ΟΔΟΣ Ερμής",  # noqa: RUF001
    "東京 タワー は 高い",
    "İzmir DİYARBAKIR straße",
    "model_2 costs 30 euros",
]
ODD_SENTENCES = [
    "",
    "café",
    "CAFÉ  CRÈME",
    "cafe\u0301 cre\u0300me",
    "tea tea tea",
    "tea  and\tthe\n\ncake",
    "green\u00a0tea x with unheard-of cake",
    "МОСКВА—НЕ—СРАЗУ",  # noqa: RUF001
    "ΟΔΌΣ ΕΡΜΉΣ. ΟΔΟΣ'Α ΟΔΟΣ",  # noqa: RUF001
    "東京、タワー🙂高い",
    "İZMİR Dİyarbakir STRASSE Straße",
    "(model_2)+[30]\\",
]


def training_rows(rng, n_rows=150):
    """Return a frame with ties, a narrow column, missing values and a rare category."""
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "weight": rng.lognormal(size=n_rows),
            "visits": rng.poisson(3, n_rows),
            "year": rng.integers(2019, 2022, n_rows),
            "latitude": 48.85 + 1e-4 * rng.random(n_rows),
            "town": rng.choice(["Oslo", "São Paulo", "Lima"], n_rows),
            "note": [" ".join(rng.choice(SENTENCES, 2)) for _ in range(n_rows)],
        }
    )
    frame.loc[:2, "note"] = "green tea"
    frame.loc[10:14, "size"] = np.nan
    frame.loc[20:22, "town"] = ["Kyiv", np.nan, np.nan]
    return frame


def awkward_rows(rng, training):
    """Return training rows, new ones, and ones with odd text or odd numbers."""
    usual = pd.concat([training[:40], training_rows(rng, 40)], ignore_index=True)
    some = usual[-len(ODD_SENTENCES) :].astype(dict.fromkeys(NUMBERS, float))
    numbers = some[NUMBERS]
    changes = [
        {"note": ODD_SENTENCES},
        {"town": "Atlantis"},
        numbers.mask(rng.random(numbers.shape) < 0.3),
        numbers * np.nan,
        numbers * rng.choice([1, 1, 0, -1, 30], numbers.shape),
    ]
    return pd.concat([usual, *(some.assign(**change) for change in changes)])
