#!/usr/bin/env bash
# Writes the CRDs and the DeepCopy methods from internal/api.
# With --check it writes nothing, and fails if what is committed is stale.
set -euo pipefail

cd "$(dirname "$0")/.."
hack/tools.sh controller-gen
PATH=${LEGATE_TOOLS:-$PWD/.tools}/bin:$PATH

types=internal/api/v1alpha1
crds=charts/legate/kinds
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

controller-gen object crd paths="./$types" output:object:dir="$fresh" output:crd:dir="$fresh/crds"

if [ "${1:-}" != --check ]; then
  rm -rf "$crds"
  mv "$fresh/crds" "$crds"
  mv "$fresh/zz_generated.deepcopy.go" "$types"
elif ! diff -ru "$crds" "$fresh/crds" || ! diff -u {"$types","$fresh"}/zz_generated.deepcopy.go; then
  echo "The generated files are stale: run hack/generate.sh" >&2
  exit 1
fi
