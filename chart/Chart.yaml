apiVersion: v2
name: trimtab
description: Safe application delivery for Kubernetes, with OpenKruise's API
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.16.0-0"
