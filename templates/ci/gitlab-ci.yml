# Fails unless the verdict on audit.toml is PASS. Exit status: 1 FAIL, 2 bad input, 3 INCONCLUSIVE, 4 a crash.
# Set the CI/CD variable DARKSIGNAL_SOURCE to DarkSignal's git URL and tag (git+https://…@TAG), or to a path.
darksignal:
  image: python:3.12
  timeout: 1h
  script:
    - pip install "${DARKSIGNAL_SOURCE:?Set the variable DARKSIGNAL_SOURCE}"
    # Install your own corrector here, if it is a package: pip install .
    - darksignal run audit.toml
  artifacts:
    when: always
    reports:
      junit: darksignal.xml
    paths:
      - darksignal.*
