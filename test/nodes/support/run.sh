#!/usr/bin/env bash
# Installs the programs, then runs the real-node suite in network, PID and mount namespaces of its own. It has no route
# out, and every process, mount and interface ends with it. Arguments go to vitest; --install only installs.
set -euo pipefail
cd "$(dirname "$0")/../../.."
KUBERNETES=1.34.3
TRAEFIK=3.7.1

if [[ ${1:-} == --inside ]]; then
  mount -t tmpfs tmpfs /run
  ip link set lo up
  ip link add hub type bridge
  ip address add 10.88.0.1/24 dev hub
  ip link set hub up
  echo 1 >/proc/sys/net/ipv4/ip_forward
  # Not exec: as process 1, this shell has orphans to reap.
  node_modules/.bin/vitest run --root . --config test/nodes/vitest.config.ts "${@:2}"
  exit
fi

if [[ $(uname) != Linux || $EUID != 0 ]]; then
  echo "error: the real-node suite needs Linux and root" >&2
  exit 1
fi
packages=(busybox-static containerd containernetworking-plugins docker-registry iproute2 iptables procps runc)
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
# Debian 12 has promtool in the server's package.
command -v promtool >/dev/null || missing+=(prometheus)
# The dashboard's tests need it. It comes with the rest, because apt cannot run twice at once.
[[ ${1:-} != --install ]] || command -v chromium >/dev/null || missing+=(chromium)
if ((${#missing[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/trimtab/nodes-$KUBERNETES
if [[ ! -x $prefix/bin/kubelet || ! -x $prefix/bin/helm || ! -x $prefix/bin/etcd ]]; then
  micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "kubernetes=$KUBERNETES" etcd 'kubernetes-helm=4'
fi
export TEST_HELM_3=${prefix%/*}/helm-3/bin/helm
[[ -x $TEST_HELM_3 ]] || micromamba create -q -y -p "${prefix%/*}/helm-3" --override-channels -c conda-forge 'kubernetes-helm=3'
export TEST_TRAEFIK=${prefix%/*}/traefik-$TRAEFIK/bin/traefik
[[ -x $TEST_TRAEFIK ]] || micromamba create -q -y -p "${TEST_TRAEFIK%/bin/*}" --override-channels -c conda-forge "traefik=$TRAEFIK"
[[ ${1:-} != --install ]] || exit 0

unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy TEST_KUBERNETES_VERSION
TEST_NODES_DIR=$(mktemp -d -t trimtab-nodes-XXXXXX)
export GOGC=${GOGC:-400} TEST_NODES_DIR TRIMTAB_BIN_DIR=$prefix/bin PATH=$prefix/bin:$PATH
clean_up() {
  find /sys/fs/cgroup -depth -type d -path "*/${TEST_NODES_DIR##*/}-*" -delete 2>/dev/null || true
  if [[ ${TEST_KEEP_LOGS:-} ]]; then echo "The logs are in $TEST_NODES_DIR"; else rm -rf "$TEST_NODES_DIR"; fi
}
trap clean_up EXIT
unshare --net --pid --mount --mount-proc --fork --kill-child bash test/nodes/support/run.sh --inside "$@"
