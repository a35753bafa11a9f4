# Two jobs that each need three 1Gi pods at once.
#
# On four nodes of 1Gi, such as the sandbox's, a scheduler that places one pod at a time can give each job two
# pods, and then neither can work. dibs runs the first whole. The second holds nothing until three fit.
#
#   kubectl apply -f examples/two-jobs.yaml
#   kubectl get pods -o wide --watch
apiVersion: batch/v1
kind: Job
metadata:
  name: first
spec:
  parallelism: 3
  completions: 3
  # An eviction is not the job's fault, so it does not count as a failure.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      annotations:
        # A gang of three pods like this one.
        dibs/min-member: "3"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "6"]
          resources:
            requests: {memory: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: second
spec:
  parallelism: 3
  completions: 3
  # An eviction is not the job's fault, so it does not count as a failure.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      annotations:
        dibs/min-member: "3"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3"]
          resources:
            requests: {memory: 1Gi}
