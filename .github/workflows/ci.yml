# Lints and tests each pull request. The work is in .ci/run, so that it runs the same anywhere.
name: CI
on:
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
      - run: rustup toolchain install 1.95.0 --profile minimal -c rustfmt -c clippy
      - run: rustup default 1.95.0
      # Ubuntu 24.04 restricts user namespaces, which Chromium's sandbox and `unshare` need.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
