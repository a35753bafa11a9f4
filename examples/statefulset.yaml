# A StatefulSet of 30 small pods with one EBS volume each.
#
# All 30 would fit on one node by cpu and memory, but a node attaches only so many volumes: 23 in the sandbox.
# A pod bound past that limit stays in ContainerCreating for ever. dibs counts each volume from the moment
# that it gives the pod room, so even under `binpacking` it puts 23 on one node and the rest on another.
#
#   kubectl apply -f examples/statefulset.yaml
#   kubectl get pods -o wide --watch
#
# On a real cluster this creates 30 EBS volumes, which go when the StatefulSet is deleted.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: dibs-example-ebs
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 30
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
      # To start all 30 or none:
      # annotations: {dibs/min-member: "30"}
    spec:
      schedulerName: dibs
      containers:
        - name: store
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: dibs-example-ebs
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
