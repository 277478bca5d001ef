name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY_PATH: ghcr.io/${{ github.repository_owner }}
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
      - name: Build the binaries, the images and the chart
        run: hack/release.sh "$GITHUB_REF_NAME" dist
      - name: Push the images and the chart
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make images REGISTRY="$REGISTRY_PATH"
          helm push "dist/legate-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY_PATH/charts"
      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
