# `quarto render` turns chapters that papermill executed into out/ into PDFs, with no LaTeX.
project:
  type: default
  render: [out/*.ipynb]
  output-dir: _supplement
execute:
  echo: false
format:
  typst: default
