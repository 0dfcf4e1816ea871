name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # Ubuntu's AppArmor rules would keep bubblewrap from making the sandbox's namespaces.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get update && sudo apt-get install --yes bubblewrap tmux
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: brew install coreutils gnu-sed tmux
      # The commands that the tests' scripted model runs are written for GNU's tools.
      - run: for tool in coreutils gnu-sed; do echo "$(brew --prefix "$tool")/libexec/gnubin"; done >>"$GITHUB_PATH"
      - run: cargo clippy --locked --workspace --all-targets -- --deny warnings
      - run: cargo test --locked --no-fail-fast
