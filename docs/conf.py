"""Sphinx's settings. From the project's folder: python -m sphinx -W docs build/manual"""

import sys
from pathlib import Path

import statsmodels_autocorr

sys.path.insert(0, str(Path(__file__).parent / "api"))

project = "statsmodels_autocorr"
release = statsmodels_autocorr.__version__
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc", "reference"]
myst_heading_anchors = 4
default_role = "py:obj"

# The docstrings give the types in words, and reference.py lists each class's members.
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
