- id: torchmp-lint
  name: torchmp-lint
  description: Find the hangs, zeroed weights and races of PyTorch with multiprocessing.
  entry: torchmp-lint --force-exclude
  language: python
  types_or: [python, jupyter, yaml, json, toml]
  # A configuration file is known by its suffix, and any other file is taken for code.
  files: &files '(?i)\.(py[wt]?|wsgi|tac|ipynb|ya?ml|json|toml)$|(^|/)(?!Pipfile$)[^./]+$'
  require_serial: true

- id: torchmp-lint-fix
  name: torchmp-lint --fix
  description: Find those faults, and repair the ones that have a safe fix.
  # The hook's own environment has the runtime; the project's may not.
  entry: torchmp-lint --force-exclude --fix --require-runtime
  language: python
  types_or: [python, jupyter, yaml, json, toml]
  files: *files
  require_serial: true
