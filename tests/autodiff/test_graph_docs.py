"""Keeps docs/graphs.md true. Run this file to write the page's lists of operators."""

import re
import textwrap
from pathlib import Path

from skort._autodiff.builder import TESTED
from skort._autodiff.table import FLAT, FORMULAS, RULES

PAGE = Path(__file__).parents[2] / "docs" / "graphs.md"


def with_current_lists(page):
    def listing(opening, names):
        return textwrap.fill(f"{opening} {', '.join(sorted(names))}.", 88)

    sections = {
        "operators": [
            listing("There are rules for", [*RULES, *FORMULAS, "Scan"]),
            listing("The gradient is zero for", FLAT),
        ],
        "builder": [listing("It is given", TESTED)],
    }
    for name, paragraphs in sections.items():
        page = re.sub(
            rf"(<!-- {name}:.*?-->).*?(<!-- end of {name} -->)",
            "\n\n".join([r"\1", *paragraphs, r"\2"]),
            page,
            flags=re.DOTALL,
        )
    return page


def test_operator_lists_are_current():
    page = PAGE.read_text()
    assert "There are rules for" in page
    assert page == with_current_lists(page), f"Run `python {__file__}`."


if __name__ == "__main__":
    PAGE.write_text(with_current_lists(PAGE.read_text()))
