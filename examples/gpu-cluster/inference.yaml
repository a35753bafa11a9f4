# The service claims its 8 A100s. dibs evicts the one pod of vision's sweep that had borrowed them. See queues.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 4
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels:
        app: chat
        yunikorn.apache.org/queue: root.inference
    spec:
      schedulerName: dibs
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: serve
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: "16", memory: 128Gi}
            limits: {nvidia.com/gpu: "2"}
