"""Packaging. Every value comes from settings.ini, which nbdev reads too."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=settings["keywords"].split(),
    author=settings["author"],
    license="Apache-2.0",
    python_requires=f">={settings['min_python']}",
    packages=[*find_packages(include=["numeval_nb*"]), "numeval_nb.results", "numeval_nb.chapters"],
    package_dir={"numeval_nb.results": "book/results", "numeval_nb.chapters": "book/chapters"},
    package_data={
        "": ["*.csv"],
        "numeval_nb": ["py.typed"],
        "numeval_nb.data": ["*.toml"],
        "numeval_nb.display": ["*.css"],
        "numeval_nb.studies": ["profiles/*.toml"],
        "numeval_nb.chapters": ["*.ipynb"],
        "numeval_nb.results": ["*/*.json", "*/*.json.gz", "*/*.jsonl.gz"],
    },
    install_requires=settings["requirements"].split(),
    extras_require={
        extra: settings[f"{extra}_requirements"].split()
        for extra in ("book", "bench", "cluster", "ner", "dev")
    },
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
