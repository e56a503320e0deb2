# Runs the tests, and publishes the book of the main branch. In the repository's settings, Pages
# must be set to deploy from GitHub Actions.
name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      NUMEVAL_DATA: ${{ github.workspace }}/../numeval-data
      NUMEVAL_CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: settings.ini
      - run: make .venv/.developer
      - run: .venv/bin/numeval data fetch
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends texlive-latex-base
      - run: make test
      - uses: actions/upload-pages-artifact@v4
        with:
          path: book/_build/html

  publish:
    needs: test
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
