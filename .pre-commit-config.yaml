# Enable with `.venv/bin/pre-commit install`. The hooks use the tools in .venv, so their versions are those of CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: unsupported
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: unsupported
        types_or: [python, pyi]
      - id: lint
        name: mypy and import-linter
        entry: make lint
        language: unsupported
        types_or: [python, pyi]
        pass_filenames: false
exclude: ^examples/generated/
