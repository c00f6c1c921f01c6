#!/usr/bin/env bash
# Process 1 of a node, whose folder holds its configuration. Usage: node.sh FOLDER NAME CGROUP ADDRESS ZONE
set -euo pipefail
cd "$1"
name=$2 cgroup=$3 address=$4 zone=$5

hostname "$name"
# Whatever its root, a kubelet binds a socket in /var/lib/kubelet, and exits if another node's got there first.
for folder in /run /var/log /var/lib/{kubelet,cni}; do
  mkdir -p "$folder"
  mount -t tmpfs tmpfs "$folder"
done
mount --make-rshared /
# The kubelet sets these for the whole machine unless it is shown files of its own.
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
  copy=$(mktemp -p /run)
  cat "/proc/sys/$setting" >"$copy"
  mount --bind "$copy" "/proc/sys/$setting"
done
if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
  mkdir "/sys/fs/cgroup/$cgroup"
else
  for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$cgroup"; done
  for file in cpus mems; do cat "/sys/fs/cgroup/cpuset/cpuset.$file" >"/sys/fs/cgroup/cpuset/$cgroup/cpuset.$file"; done
fi

# A test may kill it, and systemd would start it again.
while true; do containerd --config containerd.toml &>>containerd.log || sleep 1; done &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.1; done
kube-proxy --config proxy.json &>proxy.log &
kubelet --config kubelet.json --kubeconfig kubeconfig --root-dir "$PWD/kubelet" --cert-dir "$PWD/pki" \
  --node-ip "$address" --node-labels "topology.kubernetes.io/zone=$zone" &
wait
