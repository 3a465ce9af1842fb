name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # The sandbox's tests make namespaces.
      options: --privileged
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      # This container has neither the corpus of sample files nor micromamba, which installs Gitea and
      # ntfy. The tests that need them count as ignored, and the end of the log names them.
      - run: bash .ci/run
