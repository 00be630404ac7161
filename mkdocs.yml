# The built site loads nothing from another host. So there are no web fonts, and no `repo_url`, which the theme would query.
site_name: mindmeet
site_description: Language-model agents play games on Ray.
site_dir: .site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py, docs/tables.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - autorefs: { resolve_closest: true }
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            # `__report__` and `__game_model__` are public.
            filters: ["!^_[^_]", "!^__(all|dir|getattr|index|init|post_init|repr|slots|str)__$"]
            inherited_members: [talk, vote]
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Design a study: [studies.md, games.md, outside-games.md, players.md, moderators.md]
  - Run it: [models.md, machines.md, long-runs.md, people.md]
  - Use its results: [results.md, statistics.md, recorded-play.md, workflows.md]
  - Write your own: [writing-games.md, writing-agents.md]
  - Reference:
      - reference/index.md
      - reference/flags.md
      - reference/settings.md
      - reference/simulator.md
      - reference/scenarios.md
      - reference/scenarios.matrix.md
      - reference/scenarios.mechanisms.md
      - reference/scenarios.libraries.md
      - reference/actors.md
      - reference/actors.answers.md
      - reference/actors.models.md
      - reference/actors.planning.md
      - reference/actors.players.md
  - About: [measurements.md, architecture.md, CHANGELOG.md]
