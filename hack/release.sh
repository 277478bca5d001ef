#!/usr/bin/env bash
# Writes a release to a directory: an archive of the binaries for each platform,
# the images, the chart, and SHA256SUMS over them all.
#
#   hack/release.sh v0.1.0 [DIRECTORY]
#
# PLATFORMS (like linux/amd64) narrows the binaries and, for Linux, the images.
set -euo pipefail

tag=${1:?give the tag, like v0.1.0}
out=${2:-dist/$tag}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

version=${tag#v}
for line in "internal/contract/names.go:const Version = \"$version\"" \
  "charts/legate/Chart.yaml:version: $version" "charts/legate/Chart.yaml:appVersion: $version"; do
  if ! grep -qxF "${line#*:}" "${line%%:*}"; then
    echo "release: ${line%%:*} is not at $version: give it the line '${line#*:}' before you tag" >&2
    exit 1
  fi
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
arches=()
for platform in $platforms; do
  os=${platform%/*} arch=${platform#*/}
  name=legate_${version}_${os}_$arch
  echo "release: building $name" >&2
  GOOS=$os GOARCH=$arch go build -trimpath -ldflags='-s -w' -o "$stage/$name/" ./cmd/...
  ln -s legate "$stage/$name/kubectl-legate"
  ln -s legate "$stage/$name/kubectl_complete-legate"
  cp LICENSE "$stage/$name/"
  tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
  if [ "$os" = linux ]; then arches+=("$arch"); fi
done

if ((${#arches[@]})); then go run ./hack/images -arch "$(IFS=,; echo "${arches[*]}")" -out "$out"; fi
helm package charts/legate --destination "$out"

cd "$out"
rm -f SHA256SUMS
shasum -a 256 -- * >"$stage/SHA256SUMS"
mv "$stage/SHA256SUMS" .
