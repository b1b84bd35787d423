"""The manual's links hold, and its Python blocks run as a reader would type them."""

import re
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([\w./-]*)#?([\w-]*)\)")
HAS_CALLBACKS = find_spec("sklearn.callback") is not None  # from scikit-learn 1.9
PAGES = {
    page.name: "\n".join(x for x in blocks if HAS_CALLBACKS or "callback" not in x)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := BLOCK.findall(page.read_text("utf-8")))
    and page.name != "fine_tuning.md"  # it needs a network: tests/published runs it
}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings}


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("__main__")  # so that the page's functions can be pickled
    monkeypatch.setitem(sys.modules, "__main__", module)
    exec(compile(PAGES[page], page, "exec"), vars(module))


def test_readme_lists_the_pages_in_the_groups_of_the_index():
    manual = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    index = (ROOT / "docs" / "index.md").read_text("utf-8")
    groups = re.findall(r":caption: (.*?)\n.*?\n\n(.*?)```", index, re.DOTALL)
    tables = re.findall(r"^\| (.*) \| \|\n((?:\|.*\n)+)", manual, re.MULTILINE)
    unlisted = {"api", "changelog", "contributing"}  # a sentence links these
    assert [(name, re.findall(r"docs/(\w+)", rows)) for name, rows in tables] == [
        (name.lower(), [page for page in pages.split() if page not in unlisted])
        for name, pages in groups
    ]
    indexed = {page for _, pages in groups for page in pages.split()}
    assert indexed | {"index"} == {page.stem for page in ROOT.glob("docs/*.md")}


def test_links_lead_to_a_page_and_a_heading():
    broken = []
    for pattern in ("*.md", "docs/*.md", "notebooks/**/*.ipynb"):
        for page in ROOT.glob(pattern):
            for path, anchor in LINK.findall(page.read_text("utf-8")):
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_demo_prints_equal_scores():
    output = subprocess.check_output([sys.executable, "-m", "skort"], text=True)
    scores = dict(
        re.findall(r"^(\w*MLPClassifier) .* (\d\.\d+)$", output, re.MULTILINE)
    )
    theirs, ours = float(scores["MLPClassifier"]), float(scores["ORTMLPClassifier"])
    assert "trained on the fused engine" in output
    assert theirs > 0.9
    assert ours == pytest.approx(theirs, abs=0.01)
