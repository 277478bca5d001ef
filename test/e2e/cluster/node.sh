#!/usr/bin/env bash
# Kubernetes nodes without Docker: each runs in Linux namespaces of its own.
#
#   node.sh start N CONTROL   start node N (1-9) at 10.99.0.N, unless it runs;
#                             it is its cluster's control plane if CONTROL is N
#   node.sh on N CMD...       run a command on node N, with kubectl set up
#   node.sh connect N PORT    join standard input and output to a port of node N
#   node.sh zone N STANZA     give the CoreDNS of node N one further stanza
#   node.sh stop N            cut node N's power
#   node.sh clean             stop every node, and remove all that was made
#   node.sh guard             wait for the end of standard input, then clean
#
# The nodes share a bridge that has no route out. Everything made here carries
# the random name kept in the state directory, and nothing else is touched.
set -euo pipefail

state=${LEGATE_E2E_STATE:-${XDG_CACHE_HOME:-$HOME/.cache}/legate-e2e}/nodes
self=$(realpath "$0")

select_node() {
  n=${1:?node number}
  dir=$state/$n
  addr=10.99.0.$n
  name=$(cat "$state/name")
}

await() {
  for _ in $(seq 600); do "$@" &>/dev/null && return; sleep 0.5; done
  echo "gave up on: $* (the logs are in $dir)" >&2
  return 1
}

# The node's process 1. A stale ID names no process in the node's network.
init_pid() {
  local pid
  pid=$(pgrep -P "$(cat "$dir/pid")") && [ "$(ip netns identify "$pid")" = "$name-$n" ] && echo "$pid"
}

on() {
  KUBECONFIG=/etc/kubernetes/super-admin.conf nsenter --all --target "$(init_pid)" "$@"
}

# Nodes start side by side, but a clean waits for those that a killed run was still starting.
lock() {
  mkdir -p "${state%/*}"
  exec 8>"$state.lock"
  flock "$1" 8
}

make_switch() {
  [ -e "$state/name" ] || echo "legate-e2e-$RANDOM$RANDOM" >"$state/name"
  name=$(cat "$state/name")
  [ ! -e "/run/netns/$name" ] || return 0
  ip netns add "$name"
  ip -n "$name" link add br0 type bridge
  ip -n "$name" addr add 10.99.0.254/24 dev br0
  ip -n "$name" link set br0 up
  # A new namespace inherits forwarding, which would answer the pods' stray packets.
  ip netns exec "$name" sysctl -qw net.ipv4.ip_forward=0
}

plug_in() {
  ip netns add "$name-$n"
  ip -n "$name" link add "v$n" type veth peer name eth0 address "02:00:00:00:00:0$n" netns "$name-$n"
  ip -n "$name" link set "v$n" master br0 up
  ip -n "$name-$n" addr add "$addr/24" dev eth0
  ip -n "$name-$n" link set lo up
  ip -n "$name-$n" link set eth0 up
  ip -n "$name-$n" route add default via 10.99.0.254
  # Pod networks are routed within a cluster, never between clusters.
  if [ "$n" != "$control" ]; then
    ip -n "$name-$n" route add "10.244.$control.0/24" via "10.99.0.$control"
    ip -n "$name-$control" route replace "10.244.$n.0/24" via "$addr"
  fi
}

# Puts this shell in cgroups of the node's own, so that its containers' can be removed with it.
enter_cgroups() {
  local controller path group
  while IFS=: read -r _ controller path; do
    [ -n "$controller" ] || continue
    group=/sys/fs/cgroup/${controller#name=}${path%/}/$name-$n
    echo "$group" >>cgroups
    mkdir "$group"
    case $controller in
      cpuset) for file in cpus mems; do cat "$group/../cpuset.$file" >"$group/cpuset.$file"; done ;;
      # The group would otherwise weigh as much as one thread of the machine.
      cpu | cpu,*) echo 4096 >"$group/cpu.shares" ;;
    esac
    echo "$BASHPID" >"$group/cgroup.procs"
  done <<<"$(cat /proc/self/cgroup)"
}

configure() {
  mkdir -p cni-conf
  cat >kubeadm.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.99.0.$control}
nodeRegistration: {name: node$n, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short | cut -d+ -f1)
encryptionAlgorithm: ECDSA-P256
YAML
  cat >cni-conf/10-pods.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "10.244.$n.0/24"}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
JSON
  cat >containerd.toml <<TOML
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.test/sandbox:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$dir/cni-conf"
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
# Without a cgroup for each pod, a kubelet that thinks it must resize one panics.
featureGates: {InPlacePodVerticalScaling: false}
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
clusterDNS: [10.99.0.$control]
clusterDomain: cluster.local
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
evictionHard: {nodefs.available: 0%, imagefs.available: 0%, nodefs.inodesFree: 0%}
imageGCHighThresholdPercent: 100
volumePluginDir: $dir/volume-plugins
nodeLeaseDurationSeconds: 20
syncFrequency: 20s
YAML
  cat >Corefile <<CONF
import $dir/*.zone
.:53 {
  reload 2s 1s
  kubernetes cluster.local {
    kubeconfig /etc/kubernetes/super-admin.conf kubernetes-super-admin@kubernetes
  }
}
CONF
}

# Gives the node its own state directories, and keeps the kubelet off the machine's kernel settings.
isolate() {
  local controller options path key
  hostname "node$n"
  mount --make-rslave /
  for path in /run /var/lib/{kubelet,containerd,cni} /var/log /etc/kubernetes; do
    mkdir -p "$path" "$dir/${path##*/}"
    mount --bind "$dir/${path##*/}" "$path"
  done
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    [ -n "$controller" ] || continue
    mkdir "/sys/fs/cgroup/${controller#name=}"
    options=$controller
    [[ $controller == name=* ]] && options=none,$controller
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controller#name=}"
  done </proc/self/cgroup
  for key in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$key" >"$dir/sysctl-${key##*/}"
    mount --bind "$dir/sysctl-${key##*/}" "/proc/sys/$key"
  done
  mount --make-rshared /
  sysctl -qw net.ipv4.ip_forward=1
}

spawn() { "$@" &>"$dir/$1.log" & }

run_control_plane() {
  local pki=/etc/kubernetes/pki
  kubeadm init phase certs all --config kubeadm.yaml
  kubeadm init phase kubeconfig all --config kubeadm.yaml
  spawn etcd --data-dir etcd --unsafe-no-fsync
  spawn kube-apiserver --advertise-address "$addr" --etcd-servers http://127.0.0.1:2379 \
    --authorization-mode Node,RBAC --allow-privileged --service-cluster-ip-range 10.96.0.0/12 \
    --client-ca-file $pki/ca.crt --tls-cert-file $pki/apiserver.crt --tls-private-key-file $pki/apiserver.key \
    --kubelet-client-certificate $pki/apiserver-kubelet-client.crt \
    --kubelet-client-key $pki/apiserver-kubelet-client.key --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file $pki/sa.pub --service-account-signing-key-file $pki/sa.key
  await kubectl get --raw /readyz
  spawn kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --node-monitor-grace-period 30s \
    --kube-api-qps 100 --kube-api-burst 200 \
    --root-ca-file $pki/ca.crt --service-account-private-key-file $pki/sa.key
  spawn kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
  spawn coredns -conf Corefile
}

join_control_plane() {
  cp -r "$state/$control/kubernetes/"{pki,super-admin.conf} /etc/kubernetes/
  kubeadm init phase kubeconfig kubelet --config kubeadm.yaml
}

# The node's process 1: when it ends, everything in the node ends.
boot() {
  export KUBECONFIG=/etc/kubernetes/super-admin.conf
  isolate
  spawn containerd --config containerd.toml
  if [ "$n" = "$control" ]; then run_control_plane; else join_control_plane; fi
  await ctr version
  spawn kubelet --kubeconfig /etc/kubernetes/kubelet.conf --config kubelet.yaml --node-ip "$addr"
  spawn kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr "10.244.$n.0/24" \
    --conntrack-max-per-core 0 --oom-score-adj 0
  wait
}

start() {
  if init_pid &>/dev/null; then return; fi
  if [ ! -d /sys/fs/cgroup/memory ]; then
    echo "these nodes need cgroup v1, which this machine does not have: use kind, with E2E_PROVIDER=kind" >&2
    return 1
  fi
  stop
  mkdir "$dir"
  cd "$dir"
  plug_in
  configure
  (
    enter_cgroups
    exec ip netns exec "$name-$n" setsid unshare --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      "$self" boot "$n" "$control"
  ) &>node.log </dev/null 8>&- &
  echo $! >pid
  await on kubectl wait "node/node$n" --for condition=Ready --timeout 5s
  await on kubectl get serviceaccount default
}

end_processes() {
  local pids
  pids=$(ip netns pids "$name-$n")
  [ -z "$pids" ] && return
  xargs kill -9 <<<"$pids"
  return 1
}

remove_cgroup() { [ ! -d "$1" ] || find "$1" -depth -type d -exec rmdir {} +; }

stop() {
  local group
  if [ -e "/run/netns/$name-$n" ]; then
    # The link goes first, so that no peer is told of the end.
    ip -n "$name" link del "v$n" 2>/dev/null || true
    await end_processes
    ip netns del "$name-$n"
  fi
  if [ -e "$dir/cgroups" ]; then
    while read -r group; do await remove_cgroup "$group"; done <"$dir/cgroups"
  fi
  rm -rf --one-file-system "$dir"
}

clean() {
  lock --exclusive
  [ -e "$state/name" ] || return 0
  for number in {1..9}; do
    select_node "$number"
    stop
  done
  [ ! -e "/run/netns/$name" ] || ip netns del "$name"
  rm -rf --one-file-system "$state"
}

verb=${1:?verb}
case $verb in
  start)
    control=${3:?control node}
    lock --shared
    mkdir -p "$state"
    (flock 9; make_switch) 9<"$state"
    select_node "$2"
    start
    ;;
  boot) select_node "$2"; control=$3; boot ;;
  on) select_node "${2-}"; on "${@:3}" ;;
  connect) select_node "${2-}"; exec nsenter "--net=/run/netns/$name-$n" busybox nc "$addr" "${3:?port}" ;;
  zone) select_node "${2-}"; echo "${3-}" >"$dir/extra.zone" ;;
  stop) select_node "${2-}"; stop ;;
  clean) clean ;;
  guard) cat >/dev/null; clean ;;
  *) echo "unknown verb: $verb" >&2; exit 2 ;;
esac
