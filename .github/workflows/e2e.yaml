name: e2e

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: e2e-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kind:
    name: Consul ${{ matrix.consul }}
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    strategy:
      fail-fast: false
      matrix:
        consul: ["1.14.11", "1.22"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - name: Install kind
        run: go install sigs.k8s.io/kind@v0.33.0
      - name: Allow enough inotify instances for three nodes
        run: sudo sysctl -w fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288
      - run: make e2e
        env:
          E2E_PROVIDER: kind
          E2E_CONSUL_IMAGE: hashicorp/consul:${{ matrix.consul }}
