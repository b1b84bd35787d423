"""Print each figure beside its target, as Markdown tables."""

from __future__ import annotations

import argparse
import os
import warnings

import skort
from benchmarks import calls, compiling, features, fit, scale, small_fits
from benchmarks.measure import print_table

SECTIONS = {
    section.__name__: section
    for section in (
        fit.networks,
        fit.shapes,
        fit.linear,
        small_fits.small_fits,
        small_fits.long_linear_fits,
        small_fits.sparse_fits,
        small_fits.streams,
        small_fits.deep_networks,
        calls.search,
        calls.calls,
        calls.tabular_rows,
        calls.other_calls,
        calls.one_hot,
        calls.startup,
        compiling.compiling,
        features.options,
        features.threads,
        scale.memory,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    names = parser.parse_args().sections or SECTIONS
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")  # fixed epochs do not converge
    os.environ["PYTHONWARNINGS"] = "ignore"  # nor do they in joblib's workers
    skort.show_versions()
    for name in names:
        section = SECTIONS[name]
        title = (section.__doc__ or name).rstrip(".")
        header = ["", "measured", "target", "met", "detail"]
        print_table(title, header, (figure.cells() for figure in section()))


if __name__ == "__main__":
    main()
