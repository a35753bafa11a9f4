# Research fills the idle cluster with two gangs of two pods: twice its guarantee. See queues.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: study-a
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
        yunikorn.apache.org/queue: root.research
      annotations:
        dibs/min-member: "2"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      terminationGracePeriodSeconds: 2
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {memory: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: study-b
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
        yunikorn.apache.org/queue: root.research
      annotations:
        dibs/min-member: "2"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      terminationGracePeriodSeconds: 2
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {memory: 1Gi}
