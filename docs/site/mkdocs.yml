# `make docs` builds this into build/site. hooks.py adds the README and the changelog.
site_name: dscli
docs_dir: ..
site_dir: ../../build/site
exclude_docs: |
  *.py
  __pycache__/
  /site/*
  !/site/*.css
  !/site/*.js
  !/site/*.svg
hooks: [hooks.py]
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site fetches nothing from elsewhere.
  logo: site/logo.svg
  favicon: site/logo.svg
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
extra_css: [site/style.css]
extra_javascript: [site/script.js]
extra:
  generator: false
plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)'
markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Tables: tables.md
      - Images: images.md
      - Augmenting: augmenting.md
      - Time series: time-series.md
      - Pre-training text: corpus.md
      - More ways to clean text: cleaning.md
      - Fine-tuning: fine-tuning.md
      - Training loops and mixtures: training.md
      - Daily data: daily-data.md
      - A stranger's file: strangers-file.md
      - Scale: scale.md
  - Coming from:
      - tf.data: from-tf-data.md
      - datasets: from-datasets.md
      - pandas: from-pandas.md
  - Reference:
      - Commands: cli-reference.md
      - Python: python-reference.md
      - Formats and folders: formats.md
      - Expressions: expressions.md
      - Types and keys: types.md
      - Reports as JSON: reports.md
      - Exit codes and limits: limits.md
      - Performance: performance.md
      - Changelog: changelog.md
  - Contributing:
      - Architecture: architecture.md
      - Adding to dscli: contributing/extending.md
      - Stored formats: contributing/stored-formats.md
      - Methods: contributing/methods.md
      - The cluster: contributing/cluster.md
      - The kernel: kernel.md
      - The manual: contributing/manual.md
