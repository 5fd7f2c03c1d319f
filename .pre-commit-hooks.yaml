- id: accumlint
  name: accumlint
  description: Check training loops for gradient accumulation faults.
  entry: accumlint check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: accumlint-fix
  name: accumlint (fix)
  description: Apply the safe fixes for gradient accumulation faults. Most change training.
  entry: accumlint check --fix --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
