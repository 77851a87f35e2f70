site_name: mmcanon
site_description: Makes vision models robust to how a picture was taken.

nav:
  - Start:
      - index.md
      - limits.md
      - install.md
      - contributing.md
  - Tutorials:
      - tutorials/sideways.md
      - tutorials/any-way.md
      - tutorials/tilted.md
      - tutorials/count.md
      - tutorials/find.md
  - Guides:
      - Turned images:
          - align.md
          - canonicalization.md
          - photos.md
          - own-config.md
          - hard-poses.md
          - scorers.md
      - Perspective:
          - mobius.md
          - mobius-evaluation.md
          - ssl.md
          - crowd.md
          - reid.md
      - Any model:
          - frozen-models.md
          - everyday.md
          - training.md
          - export.md
  - Results:
      - Canonicalization: results.md
      - Ordinary photos: photo-results.md
      - Möbius views and tilts: mobius-results.md
      - Self-supervised pretraining: ssl-results.md
      - Crowd counting: crowd-results.md
      - Speed and memory: speed.md
  - Reference:
      - reference/commands.md
      - Configs and options:
          - Shipped configs: reference/configs.md
          - Canonicalization: reference/canonicalization.md
          - Möbius views and tilts: reference/mobius.md
          - Labels: reference/labels.md
          - Crowd counting: reference/crowd.md
          - Re-identification: reference/reid.md
          - Self-supervised pretraining: reference/ssl.md
      - Files:
          - reference/files.md
          - reference/formats.md
      - Python API:
          - reference/api/canon.md
          - reference/api/geometry.md
          - reference/api/vision.md
          - reference/api/albumentations.md
          - reference/api/ssl.md
          - reference/api/evaluation.md
          - reference/api/errors.md
          - Geometry conventions: reference/geometry.md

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
