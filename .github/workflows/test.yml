name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest # has Chrome, Firefox, their drivers, Maven and conda, which the tests use
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: | # the last is the default; the first is for Spark 3.5, as is Java 17
            3.11
            3.15
          cache: pip
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: |
            17
            25
      - run: .ci/run
        env:
          ARMSPARK_NO_PUBLIC_DATA: "1" # the public data sets are not in the repository, so their tests skip here
