"""Fine-tuning MiniLM, beside PyTorch: processor time on one thread, and peak memory.

A fit is timed from the model's file to the trained model. Each of skort's runs in a new
process, so that it compiles all it needs and has a peak of its own.
"""

from __future__ import annotations

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import published
from benchmarks.measure import Figure, print_table

EPOCHS, BATCH, TOKENS, RATE = 5, 32, 32, 5e-5
LAST_LAYER = "encoder.layer.5."
#: The name, the prefix of what trains besides the head, the rows, and the target.
CASES = [
    ("last layer and a head", LAST_LAYER, 320, 0.5),
    ("whole model", "", 64, 1.2),
]


def with_skort(prefix: str, n_rows: int) -> tuple[float, float, float, int]:
    """Return the seconds, the last loss, the peak's growth and the bytes trained."""
    import skort

    X, y = _data(n_rows)
    estimator = skort.ORTGraphClassifier(
        published.minilm(),
        pooling="mean",
        head="linear",
        trainable=f"{prefix}*",
        learning_rate="cosine",
        learning_rate_init=RATE,
        batch_size=BATCH,
        max_iter=EPOCHS,
        shuffle=False,
        n_threads=1,
    )
    before, start = _memory("VmRSS"), time.process_time()
    estimator.fit(X, y)
    seconds = time.process_time() - start
    peak = _memory("VmHWM")
    trained = sum(x.nbytes for x in estimator.weights_.values())
    return seconds, estimator.loss_, peak - before, trained


def with_torch(prefix: str, n_rows: int) -> tuple[float, float]:
    """Run the usual loop. It is in eval mode, so that neither library has dropout."""
    import torch
    from transformers import BertModel

    torch.set_num_threads(1)
    arrays, labels = _data(n_rows)
    X = {name: torch.from_numpy(x).split(BATCH) for name, x in arrays.items()}
    y = torch.from_numpy(np.unique(labels, return_inverse=True)[1]).split(BATCH)
    folder = published.minilm_for_torch()
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # imports a good deal

    start = time.process_time()
    body = BertModel.from_pretrained(folder, add_pooling_layer=False).eval()
    for name, weight in body.named_parameters():
        weight.requires_grad = name.startswith(prefix)
    head = torch.nn.Linear(body.config.hidden_size, len(published.GENRES))
    for weight in head.parameters():
        torch.nn.init.zeros_(weight)
    weights = [x for x in (*body.parameters(), *head.parameters()) if x.requires_grad]
    optimizer = torch.optim.Adam(weights, RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(y))
    for _ in range(EPOCHS):
        losses = []
        for i, target in enumerate(y):
            states = body(**{name: x[i] for name, x in X.items()}).last_hidden_state
            mask = X["attention_mask"][i].unsqueeze(2)
            logits = head((states * mask).sum(1) / mask.sum(1))
            loss = torch.nn.functional.cross_entropy(logits, target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
    return time.process_time() - start, float(np.mean(losses))


def _data(n_rows: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    titles, genres = published.films(n_rows)
    return published.tokenize(titles, TOKENS), genres


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def _in_new_process(function: Callable[..., tuple], *arguments: object) -> tuple:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def figures() -> Iterator[Figure]:
    size = Path(published.minilm()).stat().st_size
    for name, prefix, n_rows, target in CASES:
        ours, loss, peak, trained = _in_new_process(with_skort, prefix, n_rows)
        theirs, their_loss = with_torch(prefix, n_rows)
        detail = (
            f"{n_rows} rows: {ours:.1f} s and {theirs:.1f} s; "
            f"last losses {loss:.4f} and {their_loss:.4f}"
        )
        yield Figure(f"{name}: time", ours / theirs, detail, at_most=target)
        # What a step keeps for its backward pass: some 30 values for each hidden unit.
        activations = (1 if prefix else 6) * 30 * BATCH * TOKENS * 384 * 4
        limit = (4 * size + 4 * trained + activations) / 1e6
        yield Figure(f"{name}: memory", peak / 1e6, at_most=limit, unit="MB")


if __name__ == "__main__":
    print_table(
        "Fine-tuning MiniLM: time over PyTorch's, and growth of the peak memory",
        ["figure", "value", "target", "met", "detail"],
        (figure.cells() for figure in figures()),
    )
