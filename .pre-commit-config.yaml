# The same tools, at the same pinned versions, as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the import rules
        entry: make lint
        language: system
        types_or: [python, toml]
        pass_filenames: false
