# A pod whose init container requests more than its main container.
#
# Kubernetes holds the larger figure for the pod's whole life, and so does dibs: in the queue, on the node and
# against minResource. So the group declares 1Gi, not 256Mi, and each pod fills one of the sandbox's nodes.
#
#   kubectl apply -f examples/init-container.yaml
#   kubectl get pods -o wide --watch
apiVersion: batch/v1
kind: Job
metadata:
  name: unpack
spec:
  parallelism: 2
  completions: 2
  # An eviction is not the job's fault, so it does not count as a failure.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      annotations:
        yunikorn.apache.org/task-group-name: workers
        yunikorn.apache.org/task-groups: |
          [{"name": "workers", "minMember": 2, "minResource": {"memory": "1Gi"}}]
    spec:
      schedulerName: dibs
      restartPolicy: Never
      initContainers:
        - name: unpack
          image: busybox:1.37
          command: [sleep, "1"]
          resources:
            requests: {memory: 1Gi}
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3"]
          resources:
            requests: {memory: 256Mi}
