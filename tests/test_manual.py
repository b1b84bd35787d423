"""The Python blocks of each page run, in order, as a reader would type them."""

import re
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
HAS_CALLBACKS = find_spec("sklearn.callback") is not None  # from scikit-learn 1.9
PAGES = {
    page.name: "\n".join(x for x in blocks if HAS_CALLBACKS or "callback" not in x)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := BLOCK.findall(page.read_text()))
    and page.name != "fine_tuning.md"  # it needs a network: tests/published runs it
}


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("__main__")  # so that the page's functions can be pickled
    monkeypatch.setitem(sys.modules, "__main__", module)
    exec(compile(PAGES[page], page, "exec"), vars(module))


def test_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = {page.name for page in ROOT.glob("docs/*.md")}
    linked = set(re.findall(r"\(docs/(\w+\.md)", readme))
    assert linked == pages - {"index.md", "changelog.md", "contributing.md"}


def test_demo_prints_equal_scores():
    output = subprocess.check_output([sys.executable, "-m", "skort"], text=True)
    scores = dict(
        re.findall(r"^(\w*MLPClassifier) .* (\d\.\d+)$", output, re.MULTILINE)
    )
    theirs, ours = float(scores["MLPClassifier"]), float(scores["ORTMLPClassifier"])
    assert "trained on the fused engine" in output
    assert theirs > 0.9
    assert ours == pytest.approx(theirs, abs=0.01)
