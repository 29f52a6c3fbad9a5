# Fails unless the verdict on audit.toml is PASS. Exit status: 1 FAIL, 2 bad input, 3 INCONCLUSIVE, 4 a crash.
# Set the repository variable DARKSIGNAL_SOURCE to DarkSignal's git URL and tag (git+https://…@TAG), or to a path.
name: DarkSignal
on: [push, pull_request]
permissions:
  contents: read
jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      DARKSIGNAL_SOURCE: ${{ vars.DARKSIGNAL_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "${DARKSIGNAL_SOURCE:?Set the variable DARKSIGNAL_SOURCE}"
      # Install your own corrector here, if it is a package: pip install .
      - run: darksignal run audit.toml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: darksignal
          path: darksignal.*
