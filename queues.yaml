# yaml-language-server: $schema=queues.schema.json
#
# A starting point, in YuniKorn's format. docs/reference/queue-file.md describes every key.
#   dibs check queues.yaml           finds mistakes
#   dibs run --queues queues.yaml    uses it, and follows changes while running
partitions:
  - name: default

    # The first rule that gives a queue wins.
    placementrules:
      # A pod may name one of the queues below with the label yunikorn.apache.org/queue.
      - name: provided
      # Any other pod goes to root.<its namespace>, which is created when needed.
      - name: tag
        value: namespace
        create: true

    # fair spreads pods over the nodes. binpacking fills nodes, so that an autoscaler can remove empty ones.
    # Nodes with GPUs or other devices are packed under either, unless resourceweights name the device.
    nodesortpolicy:
      type: fair

    queues:
      - name: root
        # Everyone may submit, to every queue. To close a queue, move this line down to the open ones, and
        # give the closed one its namespaces: submitacl: ' system:serviceaccounts:team-a'
        submitacl: '*'

        # Every queue inherits these unless it sets its own.
        properties:
          # backfill: later work passes a waiting job only if it will not delay it. Or strict, or skip.
          dibs.order: backfill
          # reject: a gang member whose size differs from its minResource stays Pending. Or adjust, or release.
          dibs.gang.mismatch: reject

        # Uncomment to cap each namespace's queue.
        # childtemplate:
        #   maxapplications: 100
        #   resources:
        #     max: {cpu: 64, memory: 256Gi}

        queues:
          # A team may borrow idle room up to its max. While it is below its guarantee, it evicts borrowers.
          - name: team-a
            resources:
              guaranteed: {cpu: 8}
              max: {cpu: 64, memory: 256Gi}

          - name: team-b
            resources:
              guaranteed: {cpu: 8}
              # A resource that is left out has no limit. Zero forbids it.
              max: {cpu: 64, memory: 256Gi, nvidia.com/gpu: 0}
            limits:
              - limit: no single service account takes the whole queue
                users: ['*']
                maxresources: {cpu: 32, memory: 128Gi}

          # The Spark operator and KubeRay declare less than their pods request.
          - name: spark-and-ray
            properties:
              dibs.gang.mismatch: adjust
