import skort

project = "skort"
version = release = skort.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_build"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

html_theme = "furo"
html_title = "skort"
html_show_copyright = False


def _as_plain_text(app, env, node, content):
    """Inherited docstrings refer to scikit-learn's guide, which is not built here."""
    inherited = {"accuracy_score", "metadata_routing", "r2_score"}
    return content if node["reftarget"] in inherited else None


def setup(app):
    app.connect("missing-reference", _as_plain_text)
