site_name: DarkSignal
site_description: Measure how much signal survives a galaxy survey's systematics correction
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
markdown_extensions:
  - toc:
      # The same anchors as on GitHub, where the pages are read too.
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - How to:
      - tutorial.md
      - vet.md
      - impact.md
      - dipole.md
      - transfer.md
      - lensing.md
      - multipoles.md
      - regions.md
      - your-code.md
      - recipes.md
      - cluster.md
      - tau.md
  - The method:
      - glossary.md
      - audit.md
      - controls.md
      - whitened.md
      - calibration.md
      - planck.md
      - survey-methods.md
      - reproduction.md
      - case-study.md
      - tau-results.md
      - speed.md
  - Reference:
      - reference/commands.md
      - commands.md
      - config.md
      - inputs.md
      - catalogues.md
      - python.md
      - reference/api.md
      - methods.md
      - reference/methods.md
      - worlds.md
      - study.md
      - plugins.md
      - development.md
