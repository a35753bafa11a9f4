# Three teams and an inference service share 16 H100s, 32 A100s and two CPU nodes.
# A GPU cluster can start from this file: change the pools' labels, the teams and their figures.
#
# Without a cluster, replay a day:
#
#   dibs simulate examples/gpu-cluster/scenario.yaml --queues examples/gpu-cluster/queues.yaml --html report.html
#
# Or, with `dibs sandbox --nodes 0` running:
#
#   kubectl apply -f examples/gpu-cluster/nodes.yaml
#   cp examples/gpu-cluster/queues.yaml QUEUES    # the queue file whose path `dibs sandbox` prints
#   kubectl apply -f examples/gpu-cluster/teams.yaml
#   kubectl apply -f examples/gpu-cluster/inference.yaml    # once the teams' pods run
#   dibs queues
#   dibs nodes
#   dibs why job/sweep
#   dibs usage --by queue --by pool
partitions:
  - name: default
    placementrules:
      - name: provided
    # Work that takes any GPU tries the pools in this order, so the cheaper model comes first.
    # Nodes with GPUs are packed without any setting.
    pools:
      - name: cpu
        nodeselector: {node.kubernetes.io/instance-type: general}
      - name: a100
        nodeselector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
      - name: h100
        nodeselector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
    queues:
      - name: root
        submitacl: '*'
        properties:
          # A distributed job starts whole or not at all, so half of one never idles GPUs.
          dibs.gang.infer: enabled
          # Replaceable pods move to other nodes when scattered free GPUs keep a large job waiting.
          dibs.consolidate: enabled
        queues:
          # Its GPUs are lent out while it is small, and come back within seconds.
          - name: inference
            properties:
              preemption.delay: 2s
            resources:
              guaranteed: {nvidia.com/gpu@a100: 8, cpu: 64, memory: 512Gi}
              max: {nvidia.com/gpu@a100: 16, nvidia.com/gpu@h100: 0}
          # With a fence, priorities count only within a team, so none can outbid the others' guarantees.
          - name: language
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu@h100: 8, cpu: 64, memory: 512Gi}
              max: {nvidia.com/gpu@h100: 16, nvidia.com/gpu@a100: 8}
          - name: vision
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu@a100: 16, cpu: 128, memory: 1Ti}
              max: {nvidia.com/gpu@a100: 32, nvidia.com/gpu@h100: 8}
          - name: speech
            properties: {priority.policy: fence}
            resources:
              guaranteed: {nvidia.com/gpu@a100: 8, cpu: 96, memory: 640Gi}
              max: {nvidia.com/gpu@a100: 16, nvidia.com/gpu@h100: 0}
