# Builds the packages, and publishes them for a release. The daily build finds a break before a
# release does. Publishing is a job of its own, so that the build sees no secret and a failed upload
# can be rerun with the same files.
name: Release
on:
  release:
    types: [published]
  schedule:
    - cron: "41 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  RELEASE_TAG: ${{ github.event.release.tag_name }}
jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: .ci/release dist
      - run: .ci/try-installs dist
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: dist
          path: dist
  publish:
    if: github.event_name == 'release'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4
        with:
          name: dist
          path: dist
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: .ci/publish dist
        env:
          GH_TOKEN: ${{ github.token }}
          PYPI_API_TOKEN: ${{ secrets.PYPI_API_TOKEN }}
          ANACONDA_API_TOKEN: ${{ secrets.ANACONDA_API_TOKEN }}
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
