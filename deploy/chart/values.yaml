image:
  # No image is published: build deploy/Dockerfile and push it to a registry of yours.
  repository: dibs
  # Empty means the chart's appVersion. Quote a tag such as 1.0 or 0123, which YAML reads as another number.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 2

# The text of queues.yaml: --set-file queues=queues.yaml. A change needs no restart.
# This default gives each namespace a queue, open to all.
queues: |
  partitions:
    - name: default
      placementrules:
        - name: tag
          value: namespace
          create: true
      queues:
        - name: root
          submitacl: '*'

# Add yunikorn to take over its workloads unchanged.
schedulerNames: [dibs]
# Empty means Kubernetes' pause image.
placeholderImage: ""
# Take a pod's user from its annotation. Only safe if admission control sets that.
trustUserAnnotation: false
# Let dibs patch pods, as dibs.runtime.max needs. It is implied if `queues` has that property.
setDeadlines: false

http:
  # key: the pages and the REST API are for holders of the Role dibs-viewer.
  # none: they are open to whoever reaches the Service, so put a guard of your own before it.
  auth: key

# In namespaces labelled dibs/managed=true: give dibs the default scheduler's pods, and record who submits them.
# It implies trustUserAnnotation, and guards that annotation in every namespace.
webhook:
  enabled: false
  replicas: 2
  # Have cert-manager issue the certificate. Otherwise Helm makes one, and keeps it over upgrades.
  certManager: false
  # Service accounts that may submit in others' names, as system:serviceaccount:NAMESPACE:NAME.
  delegates: []

# Keep the lease and binds apart from dibs' other calls in the API server's queues.
flowSchemas: true

# A PodMonitor and the rules of alerts.yaml. Both need the Prometheus operator.
monitoring:
  enabled: false
  labels: {}

resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 2Gi
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
# OpenShift assigns users itself: set runAsUser and runAsGroup to null there.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
