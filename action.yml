name: accumlint
description: Check training loops for gradient accumulation faults, and annotate the faulty lines.
branding:
  icon: layers
  color: orange

inputs:
  paths:
    description: Files and directories to check, one on each line.
    default: "."
  args:
    description: More options for `accumlint check`, separated by white space.
    default: ""
  sarif-file:
    description: Also write the findings to this file, as SARIF.
    default: ""
  python-version:
    description: The Python that runs accumlint. It need not be the project's.
    default: "3.12"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install accumlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/accumlint"
        "$PYTHON" -I -m pip --python "$RUNNER_TEMP/accumlint" install --quiet "$GITHUB_ACTION_PATH"

    - name: Check
      shell: bash
      # Inputs go through the environment, so that the shell never reads them as code.
      env:
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        PATH="$RUNNER_TEMP/accumlint/bin:$PATH"
        if [ "$RUNNER_OS" = Windows ]; then
          PATH="$(cygpath "$RUNNER_TEMP")/accumlint/Scripts:$PATH"
        fi

        read -r -a arguments <<< "${ARGS//$'\n'/ }"
        arguments+=(--)
        while read -r path; do
          if [ -n "$path" ]; then arguments+=("$path"); fi
        done <<< "$PATHS"

        export ACCUMLINT_CACHE_DIR="$RUNNER_TEMP/accumlint-cache"
        if [ -n "$SARIF_FILE" ]; then
          # The second run gives the same messages and status, from the cache.
          accumlint check --output-format sarif "${arguments[@]}" > "$SARIF_FILE" 2> /dev/null || true
        fi
        accumlint check --output-format github "${arguments[@]}"
