# Build with `numeval book`, which first executes the chapters and the library's notebooks.
title: numeval_nb
author: The numeval_nb authors
copyright: "2026"
only_build_toc_files: true
execute:
  execute_notebooks: "off"
sphinx:
  # Keep this mapping last: the build appends the path of a bundled MathJax to it.
  config:
    copybutton_prompt_text: ">>> "
    html_context: {default_mode: auto}
    html_copy_source: false
    nb_merge_streams: true
    # Pygments trips on a colon in the guard of a `case`, and then highlights the cell leniently.
    suppress_warnings: [myst.domains, misc.highlighting_failure]
    # Jupyter Book's own list has sphinx_thebe, which leaves an error in each page's console.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
    use_jupyterbook_latex: false
    default_role: literal
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    html_theme_options: {navbar_persistent: [], use_download_button: false, collapse_navbar: true}
