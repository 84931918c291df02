# `./run docs` builds the site with these settings. hooks.py supplies the pages and the navigation.
site_name: Tenon
docs_dir: assets
site_dir: ../../build/site
hooks: [hooks.py]
use_directory_urls: false
extra_css: [manual.css]

strict: true
validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  # The default fonts would come from another host.
  font: false
  features: [navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme)"
      toggle: {icon: material/brightness-auto, name: Switch to light}
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/brightness-7, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/brightness-4, name: Follow the system}

plugins:
  - search:
      # So that `Tensor::borrow` and `load_onnx(file)` are found by their parts.
      separator: '[\s\-,:;.()\[\]{}<>"/]+'

markdown_extensions:
  - pymdownx.escapeall
  - pymdownx.superfences
  - toc:
      permalink: true
      # As GitHub makes them, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
