# Runs legate doctor on the pods' network. Its role is also all that a person needs to run it.
#
#   kubectl create -f examples/doctor.yaml
#   kubectl logs -n legate -f legate-doctor
#   kubectl delete -f examples/doctor.yaml
#
# The role reads the release's Secrets, and makes tokens of any service account: delete it afterwards.
apiVersion: v1
kind: ServiceAccount
metadata: {name: legate-doctor, namespace: legate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: legate-doctor}
rules:
  - {apiGroups: [""], resources: [configmaps, namespaces, pods, serviceaccounts, services], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [get, list]}
  # None of these is stored: the pods are dry runs.
  - {apiGroups: [""], resources: [pods, serviceaccounts/token], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: legate-doctor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: legate-doctor}
subjects: [{kind: ServiceAccount, name: legate-doctor, namespace: legate}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: legate-doctor, namespace: legate}
rules:
  # list is for Helm's record of a consul-k8s release.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: legate-doctor, namespace: legate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: legate-doctor}
subjects: [{kind: ServiceAccount, name: legate-doctor, namespace: legate}]
---
apiVersion: v1
kind: Pod
metadata:
  name: legate-doctor
  namespace: legate
  # It must start when the webhook is what is broken.
  labels: {legate.consul/inject: disabled}
spec:
  serviceAccountName: legate-doctor
  restartPolicy: Never
  containers:
    - name: doctor
      image: ghcr.io/legate-k8s/legate:0.1.0
      command: [/legate, doctor]
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
