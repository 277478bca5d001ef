#!/usr/bin/env bash
# Fetches the named programs, unless they are on PATH or already fetched.
#
#   hack/tools.sh etcd kube-apiserver consul
#
# They go to .tools, or to $LEGATE_TOOLS so that several clones can share them.
# conda-forge's builds are used where micromamba is installed on x86-64 Linux.
# Elsewhere the control plane comes from setup-envtest, and the rest is built
# from the versions pinned in tools/.
set -euo pipefail

kubernetes=1.34.3
envtest_kubernetes=1.34.1

root=$(cd "$(dirname "$0")/.." && pwd)
tools=${LEGATE_TOOLS:-$root/.tools}
mkdir -p "$tools/bin"
tools=$(cd "$tools" && pwd)
PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$tools/bin:$tools/conda/bin:$PATH

say() { echo "tools: $*" >&2; }

conda_package() {
  command -v micromamba >/dev/null && [ "$(uname -sm)" = "Linux x86_64" ] || return 1
  case $1 in
    etcd) echo etcd=3.4.16 ;;
    kube-apiserver | kube-controller-manager | kube-scheduler) echo "kubernetes-server=$kubernetes" ;;
    kubelet | kubeadm | kube-proxy) echo "kubernetes-node=$kubernetes" ;;
    kubectl) echo "kubernetes-client=$kubernetes" ;;
    helm) echo kubernetes-helm=4.2.0 ;;
    coredns) echo coredns=1.8.4 ;;
    golangci-lint) echo golangci-lint=2.12.2 ;;
    actionlint) echo actionlint=1.7.12 ;;
    *) return 1 ;;
  esac
}

# build compiles the one tool of the module tools/$1, and reports while it runs.
build() {
  local name=$1 started=$SECONDS compiler
  say "building $name from source, once; this can take several minutes"
  (cd "$root/tools/$name" && CGO_ENABLED=0 exec go build -trimpath -ldflags='-s -w' -o "$tools/bin/$name.partial" "$(go list tool)") &
  compiler=$!
  # A background job ignores Ctrl-C.
  trap 'kill "$compiler"; exit 130' INT TERM
  while kill -0 "$compiler" 2>/dev/null; do
    sleep 1
    if (((SECONDS - started) % 20 == 0)); then say "  still building $name ($((SECONDS - started)) s)"; fi
  done
  trap - INT TERM
  wait "$compiler"
  mv "$tools/bin/$name.partial" "$tools/bin/$name"
}

envtest() {
  local assets
  usable setup-envtest || build setup-envtest
  say "downloading $1 of Kubernetes $envtest_kubernetes with setup-envtest"
  assets=$(setup-envtest use "$envtest_kubernetes" --bin-dir "$tools/envtest" -p path)
  cp "$assets/$1" "$tools/bin/$1.partial"
  mv "$tools/bin/$1.partial" "$tools/bin/$1"
}

usable() {
  command -v "$1" >/dev/null || return 1
  if [ "$1" = consul ] && [[ $(consul version) =~ ^Consul\ v(0\.|1\.([0-9]|1[0-3])\.) ]]; then
    say "$(command -v consul) is older than 1.14"
    return 1
  fi
}

packages=()
for name in "$@"; do
  if usable "$name"; then
    continue
  elif package=$(conda_package "$name"); then
    packages+=("$package")
  elif [ -f "$root/tools/$name/go.mod" ]; then
    build "$name"
  elif [[ $name =~ ^(etcd|kube-apiserver|kubectl)$ ]]; then
    envtest "$name"
  else
    say "$name is missing and cannot be fetched here: put it on PATH, or install micromamba on x86-64 Linux"
    exit 1
  fi
done

if ((${#packages[@]})); then
  say "installing ${packages[*]} from conda-forge"
  verb=create
  if [ -d "$tools/conda/conda-meta" ]; then verb=install; fi
  micromamba "$verb" --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge "${packages[@]}"
fi
