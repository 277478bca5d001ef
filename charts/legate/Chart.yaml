apiVersion: v2
name: legate
description: Connects a Kubernetes cluster with no Consul servers to servers elsewhere
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [consul, webhook, acl]
