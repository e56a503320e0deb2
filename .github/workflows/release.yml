# Publishes a tag such as v0.2.0 to PyPI. It does nothing until the owner sets the repository
# variable PUBLISH_TO_PYPI to `true` and adds this workflow as the project's trusted publisher.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    if: vars.PUBLISH_TO_PYPI == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      NUMEVAL_CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check that the tag is the version
        run: grep -qxF "version = ${GITHUB_REF_NAME#v}" settings.ini
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends texlive-latex-base
      - run: make test
      - run: .venv/bin/python -m build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
