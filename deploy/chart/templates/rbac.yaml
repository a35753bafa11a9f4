apiVersion: v1
kind: ServiceAccount
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs
  labels:
    {{ include "dibs.selector" . }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, resourcequotas]
    verbs: [list, watch]
  # Create and delete are for placeholders. Any other pod goes by eviction, which honours disruption budgets.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  {{- if or .Values.setDeadlines (contains "dibs.runtime.max" (lower .Values.queues)) }}
  # For dibs.runtime.max. RBAC cannot limit it to one field.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # To know whether anything can refuse a bind, in which case a gang's binds are rehearsed.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingadmissionpolicies, validatingwebhookconfigurations]
    verbs: [list, watch]
  # Owners say which pods run together. A kind that the cluster lacks is not an error here.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch, batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # Volcano's PodGroup has no status subresource.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # The writes are for the finalizer that makes Kubernetes free a claim's devices, and for the claim
  # that serves a pod's nvidia.com/gpu on a node that has only the DRA driver.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, update, delete]
  # From Kubernetes 1.36, writing an allocation or a reservation also needs binding.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dibs
  labels:
    {{ include "dibs.selector" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dibs}
subjects:
  - {kind: ServiceAccount, name: dibs, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
rules:
  # A name cannot limit create.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [dibs]
    verbs: [get, update]
  # Usage and run times. The queue file's ConfigMap is not among them.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - dibs-usage
      {{- range until 30 }}
      - dibs-usage-{{ printf "%02d" . }}
      {{- end }}
    verbs: [get, update]
  # Holds and boosts. The patch removes those whose application has ended.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dibs-controls]
    verbs: [list, watch, patch]
  {{- if eq (include "dibs.auth" .) "key" }}
  # The viewers' key. The leader creates it by an apply, which a name does limit.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dibs-login]
    verbs: [create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dibs}
subjects:
  - {kind: ServiceAccount, name: dibs, namespace: {{ quote .Release.Namespace }}}
