# The built site loads nothing from another host. So there are no web fonts, and no `repo_url`, which the theme would query.
site_name: mindmeet
site_description: Language-model agents play games on Ray.
site_dir: .site
use_directory_urls: false
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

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
            # The framework's hooks, such as `__report__`, have double underscores and are public.
            filters: ["!^_[^_]", "!^__(all|dir|getattr|index|init|post_init|repr|slots|state|str)__$"]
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
  - How-to guides:
      - how-to/watch.md
      - how-to/human.md
      - how-to/factorial.md
      - how-to/robustness.md
      - how-to/noise.md
      - how-to/judge.md
      - how-to/population.md
      - how-to/batch.md
      - how-to/export.md
      - how-to/game.md
      - how-to/player.md
      - how-to/moderator.md
      - how-to/answer-type.md
      - how-to/report.md
      - how-to/provider.md
      - how-to/policy.md
      - how-to/package.md
  - Reference:
      - Running studies: [studies.md, statistics.md, report.md, run-folder.md, long-runs.md, clusters.md, replications.md]
      - Games: [games.md, stories.md, bargaining.md, group-games.md, mechanisms.md, melting-pot.md, libraries.md]
      - Writing games: [scenarios.md, groups.md, beliefs.md]
      - Agents: [moderators.md, training.md, hypothetical-minds.md, rules.md, agents.md]
      - Models: [models.md, providers.md, local-models.md, checking-a-model.md, vllm.md]
  - API reference:
      - api/index.md
      - api/simulator.md
      - api/scenarios.md
      - api/scenarios.matrix.md
      - api/scenarios.mechanisms.md
      - api/scenarios.libraries.md
      - api/actors.md
      - api/actors.answers.md
      - api/actors.models.md
      - api/actors.minds.md
      - api/actors.planning.md
      - api/actors.players.md
  - Inside mindmeet: [architecture.md, code-walk.md, performance.md]
  - Glossary: glossary.md
  - Changelog: CHANGELOG.md
