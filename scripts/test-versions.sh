#!/usr/bin/env bash
# Runs the cluster suite on each release in VERSIONS. Arguments pick files, as for vitest.
set -uo pipefail
cd "$(dirname "$0")/.."

failed=()
for version in ${VERSIONS:-1.17.5 1.25.3 1.34.3}; do
  echo "Kubernetes $version"
  TEST_KUBERNETES_VERSION=$version npx vitest run --project 'cluster*' "$@" || failed+=("$version")
done
if ((${#failed[@]})); then
  echo "Failed on Kubernetes ${failed[*]}" >&2
  exit 1
fi
