"""Pins the public names and signatures. Run this file to record an addition.

A line that is already recorded is a promise: it may gain a keyword parameter with a
default, and nothing else.
"""

import inspect
from pathlib import Path

import skort

RECORD = Path(__file__).parent / "data" / "public_api.txt"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain))


def describe(namespace):
    for name in sorted(namespace.__all__):
        value, path = getattr(namespace, name), f"{namespace.__name__}.{name}"
        if inspect.ismodule(value):
            yield from describe(value)
        else:
            yield path + (signature(value) if callable(value) else "")
        if inspect.isclass(value):
            for key, member in inspect.getmembers(value, callable):
                if not key.startswith("_") and member.__module__.startswith("skort"):
                    yield f"{path}.{key}{signature(member)}"


def test_names_and_signatures_are_as_recorded():
    assert list(describe(skort)) == RECORD.read_text().splitlines()


def test_everything_else_is_private():
    package = Path(skort.__file__).parent
    modules = {path.stem for path in package.iterdir() if path.name != "py.typed"}
    public = {name for name in {*vars(skort), *modules} if not name.startswith("_")}
    assert public <= set(skort.__all__)


def test_the_reference_lists_every_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert [name for name in skort.__all__ if name not in page] == ["__version__"]


if __name__ == "__main__":
    RECORD.write_text("\n".join(describe(skort)) + "\n")
