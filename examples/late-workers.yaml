# A driver whose workers come only after it has started, as with Spark.
#
# Here a StatefulSet plays that part: late-0 is the driver, and Kubernetes creates each further pod only once
# the one before has been ready for three seconds. dibs starts the driver together with a placeholder for each
# of the two missing workers, so nothing else can take their room. Each worker then swaps with a placeholder.
#
#   kubectl apply -f examples/late-workers.yaml
#   kubectl get pods -o wide --watch
#   kubectl delete -f examples/late-workers.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: late
spec:
  replicas: 3
  podManagementPolicy: OrderedReady
  minReadySeconds: 3
  selector:
    matchLabels: {app: late}
  template:
    metadata:
      labels: {app: late}
      annotations:
        # The whole gang, in YuniKorn's format. A driver of another size would be a group of its own.
        yunikorn.apache.org/task-groups: |
          [{"name": "members", "minMember": 3, "minResource": {"memory": "1Gi"}}]
        # The group that this pod belongs to.
        yunikorn.apache.org/task-group-name: members
    spec:
      schedulerName: dibs
      terminationGracePeriodSeconds: 1
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {memory: 1Gi}
