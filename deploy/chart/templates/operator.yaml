# Bind both to people who may use `dibs hold`, `boost` and `release`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs-operator
  {{- include "dibs.metadata" . | nindent 2 }}
rules:
  # The commands create it by an apply, which a name does limit.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dibs-controls]
    verbs: [get, create, patch]
  # To check that a queue exists.
  {{- include "dibs.viewing" . | nindent 2 }}
---
# To find the application that a target means.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs-operator
  labels:
    {{ include "dibs.selector" . }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
# For `dibs reserve`, with the Role dibs-viewer. RBAC cannot limit a patch to annotations, so it stands apart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs-reserver
  labels:
    {{ include "dibs.selector" . }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
