# Production claims its half. dibs evicts one of research's gangs, whole, and leaves the other running.
# The evicted gang starts again when this job has ended. See queues.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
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
      labels:
        yunikorn.apache.org/queue: root.production
      annotations:
        dibs/min-member: "2"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      terminationGracePeriodSeconds: 2
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "20"]
          resources:
            requests: {memory: 1Gi}
