# Sixteen nodes of eight NPUs, in two partitions that each stay in one SuperPod.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: volcano
  minAvailable: 16
  tasks:
    - name: worker
      replicas: 16
      partitionPolicy:
        totalPartitions: 2
        partitionSize: 8
        networkTopology: {mode: hard, highestTierAllowed: 1}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: localhost/your-training-image
              resources:
                limits: {huawei.com/Ascend910: 8}
