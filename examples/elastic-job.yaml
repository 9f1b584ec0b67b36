# Four nodes of eight NPUs in one SuperPod. After a fault it may go on with two.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
  labels:
    elastic-scheduling: "on"
    fault-scheduling: grace
  annotations:
    minReplicas: "2"
    # One bad node halves the Job. With this it costs only that node,
    # if your program can run at any size:
    # matrix.openfuyao.cn/elastic-policy: fit
spec:
  schedulerName: volcano
  minAvailable: 4
  networkTopology: {mode: hard, highestTierAllowed: 1}
  # A Job that has failed is never brought back, so let it outlive its pods.
  maxRetry: 100
  policies:
    - {event: PodFailed, action: RestartJob}
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          restartPolicy: Never
          # Time to write a checkpoint after SIGTERM.
          terminationGracePeriodSeconds: 300
          containers:
            - name: worker
              image: localhost/your-training-image
              resources:
                requests: {huawei.com/Ascend910: 8}
                limits: {huawei.com/Ascend910: 8}
