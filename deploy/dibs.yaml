---
# Source: dibs/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: dibs

---
# Source: dibs/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
---
# Source: dibs/templates/queues.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
data:
  queues.yaml: |
    partitions:
      - name: default
        placementrules:
          - name: tag
            value: namespace
            create: true
        queues:
          - name: root
            submitacl: '*'

---
# Source: dibs/templates/operator.yaml
# To find the application that a target means.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs-operator
  labels:
    app.kubernetes.io/name: dibs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
# Source: dibs/templates/operator.yaml
# For `dibs reserve`, with the Role dibs-viewer. RBAC cannot limit a patch to annotations, so it stands apart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs-reserver
  labels:
    app.kubernetes.io/name: dibs
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]

---
# Source: dibs/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dibs
  labels:
    app.kubernetes.io/name: dibs
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, resourcequotas]
    verbs: [list, watch]
  # Create and delete are for placeholders. Any other pod goes by eviction, which honours disruption budgets.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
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
# Source: dibs/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dibs
  labels:
    app.kubernetes.io/name: dibs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dibs}
subjects:
  - {kind: ServiceAccount, name: dibs, namespace: "dibs"}
---
# Source: dibs/templates/operator.yaml
# Bind both to people who may use `dibs hold`, `boost` and `release`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs-operator
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
rules:
  # The commands create it by an apply, which a name does limit.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dibs-controls]
    verbs: [get, create, patch]
  # To check that a queue exists.
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["dibs:http", "http:dibs:http", "dibs:9080"]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dibs-login]
    verbs: [get]
---
# Source: dibs/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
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
      - dibs-usage-00
      - dibs-usage-01
      - dibs-usage-02
      - dibs-usage-03
      - dibs-usage-04
      - dibs-usage-05
      - dibs-usage-06
      - dibs-usage-07
      - dibs-usage-08
      - dibs-usage-09
      - dibs-usage-10
      - dibs-usage-11
      - dibs-usage-12
      - dibs-usage-13
      - dibs-usage-14
      - dibs-usage-15
      - dibs-usage-16
      - dibs-usage-17
      - dibs-usage-18
      - dibs-usage-19
      - dibs-usage-20
      - dibs-usage-21
      - dibs-usage-22
      - dibs-usage-23
      - dibs-usage-24
      - dibs-usage-25
      - dibs-usage-26
      - dibs-usage-27
      - dibs-usage-28
      - dibs-usage-29
    verbs: [get, update]
  # Holds and boosts. The patch removes those whose application has ended.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dibs-controls]
    verbs: [list, watch, patch]
  # The viewers' key. The leader creates it by an apply, which a name does limit.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dibs-login]
    verbs: [create, patch]
---
# Source: dibs/templates/service.yaml
# Bind this to people who may use `dibs dashboard`, `queues`, `apps` and `why`. They see every tenant's work.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs-viewer
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["dibs:http", "http:dibs:http", "dibs:9080"]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dibs-login]
    verbs: [get]

---
# Source: dibs/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dibs}
subjects:
  - {kind: ServiceAccount, name: dibs, namespace: "dibs"}

---
# Source: dibs/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: dibs
  ports:
    - name: http
      port: 9080
      targetPort: http
---
# Source: dibs/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dibs
  namespace: "dibs"
  labels:
    app.kubernetes.io/name: dibs
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: dibs
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dibs
    spec:
      # Not dibs: nothing would place the first replica.
      schedulerName: default-scheduler
      serviceAccountName: dibs
      # The Service's variables would begin with DIBS_, like the options.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: dibs
      containers:
        - name: dibs
          image: "dibs:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - run
            - --leader-elect
            - --listen=:9080
            - --queues=/etc/dibs/queues.yaml
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http
              containerPort: 9080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 512Mi
          volumeMounts:
            # The whole directory: a subPath mount is never updated.
            - name: queues
              mountPath: /etc/dibs
              readOnly: true
      volumes:
        - name: queues
          configMap:
            name: dibs
---
# Source: dibs/templates/flowschemas.yaml
# The API server would queue all calls of dibs as one, so a burst of them could cost it the lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: dibs-leader-election
  labels:
    app.kubernetes.io/name: dibs
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: dibs
            namespace: dibs
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["dibs"]
---
# Source: dibs/templates/flowschemas.yaml
# Binds queue where kube-scheduler's do, apart from creates, which keep their seats while webhooks run.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: dibs-binds
  labels:
    app.kubernetes.io/name: dibs
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: dibs
            namespace: dibs
      resourceRules:
        - apiGroups: [""]
          resources: [pods/binding]
          verbs: [create]
          namespaces: ["*"]
