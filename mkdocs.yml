site_name: mmcanon
site_description: Makes vision models robust to how a picture was taken.

nav:
  - Start:
      - index.md
      - limits.md
      - install.md
  - Tutorials:
      - tutorials/sideways.md
      - tutorials/any-way.md
      - tutorials/video.md
      - tutorials/tilted.md
      - tutorials/count.md
      - tutorials/find.md
  - Guides:
      - Turned images:
          - align.md
          - copies.md
          - distill.md
          - video.md
          - datasets.md
          - canonicalization.md
          - scorers.md
          - wrapper.md
          - everyday.md
      - Perspective:
          - mobius.md
          - ssl.md
          - crowd.md
          - reid.md
      - Any model:
          - training.md
          - export.md
  - Results:
      - Canonicalization: results.md
      - Möbius views and tilts: mobius-results.md
      - Speed and memory: speed.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - Configs and options:
          - Shipped configs: reference/configs.md
          - Canonicalization: reference/canonicalization.md
          - Robustness suites: reference/robustness.md
          - Crowd counting: reference/crowd.md
          - Self-supervised pretraining: reference/ssl.md
      - Geometry and files:
          - reference/geometry.md
          - reference/labels.md
          - reference/files.md
          - reference/formats.md
  - Contributing: contributing.md

theme:
  name: material
  font: false  # the theme would fetch its fonts from another host
  icon:
    logo: material/crop-rotate
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      primary: teal
      scheme: slate

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

hooks: [docs/command_help.py]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
