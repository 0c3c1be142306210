import os
from pathlib import Path

import skhess

project = "skhess"
copyright = "2027, the skhess developers"
release = skhess.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = "skhess"
html_show_sourcelink = False
html_theme_options = {"navbar_align": "left"}


def is_at_hand(name):
    return "SKHESS_DATA" in os.environ and Path(os.environ["SKHESS_DATA"], name).exists()


NEEDS = {
    "07_weather": ["daily-min-temperatures.csv"],
    "08_index": ["sp500-2000.csv", "DGS10.csv", "vix-daily.csv"],
}
scripts = sorted(Path(__file__).parent.parent.glob("examples/[0-9]*.py"))
runnable = [path.name for path in scripts if all(map(is_at_hand, NEEDS.get(path.stem, [])))]

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": "|".join(runnable),
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
}
