name: Release

# A tag such as v0.2.0 makes a draft release. A run by hand only builds the files.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The binaries need the glibc that they are built on, or a later one.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --locked | sed 's/.*[#@]//')"
      - run: rustup component add llvm-tools && deploy/build
      - run: deploy/release target/dist/nightdesk release
      - name: Install the package, and check its config as the service's user
        run: |
          apt-get update
          DEBIAN_FRONTEND=noninteractive apt-get install --yes ./release/*.deb
          cd /
          runuser --user nightdesk -- nightdesk check
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: release
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: release
          merge-multiple: true
      - name: Check and join the checksums
        working-directory: release
        run: |
          cat ./*.sha256 >SHA256SUMS
          rm ./*.sha256
          sha256sum --check SHA256SUMS
      - name: Make a draft, with the changelog's first section as its notes
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk '/^## / { section++; next } section == 1' CHANGELOG.md >notes.md
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file notes.md release/*
