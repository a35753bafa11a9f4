# Two teams share four nodes of 1Gi, such as the sandbox's. Each owns half, and may borrow the rest while it is idle.
#
#   cp examples/preemption/queues.yaml QUEUES    # the queue file whose path `dibs sandbox` prints
#   kubectl apply -f examples/preemption/borrower.yaml
#   kubectl apply -f examples/preemption/owner.yaml    # once the borrower's four pods run
#   kubectl get pods --watch
#   kubectl get events
partitions:
  - name: default
    placementrules:
      - name: provided
    queues:
      - name: root
        submitacl: '*'
        properties:
          # The default is 30s.
          preemption.delay: 2s
        queues:
          - name: research
            resources:
              guaranteed: {memory: 2Gi}
          - name: production
            resources:
              guaranteed: {memory: 2Gi}
