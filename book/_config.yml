# Build with `numeval book`, which first executes the chapters and the library's notebooks.
title: numeval_nb
author: The numeval_nb authors
copyright: "2026"
only_build_toc_files: true
execute:
  execute_notebooks: "off"
sphinx:
  extra_extensions: [sphinx.ext.autodoc]
  # Keep this mapping last: the build appends the path of a bundled MathJax to it.
  config:
    html_copy_source: false
    nb_merge_streams: true
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    html_theme_options: {navbar_persistent: [], use_download_button: false, collapse_navbar: true}
