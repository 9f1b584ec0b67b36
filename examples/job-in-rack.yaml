# A gang of three that must land in one rack. It needs a controller with --tier-labels=rack=LABEL.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: in-rack
spec:
  schedulerName: volcano
  minAvailable: 3
  # `highestTierAllowed: 2` says the same by number.
  networkTopology: {mode: hard, highestTierName: rack}
  tasks:
    - name: worker
      replicas: 3
      minAvailable: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: registry.example.com/app/worker:1.0
              resources:
                limits: {cpu: "8", memory: 16Gi}
