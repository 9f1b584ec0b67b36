# An elastic Job that fills one SuperPod of the default sandbox. After a fault it goes on with four pods.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
  labels: {elastic-scheduling: "on", fault-scheduling: grace}
  annotations: {minReplicas: "2"}
spec:
  schedulerName: volcano
  queue: default
  minAvailable: 8
  networkTopology: {mode: hard, highestTierAllowed: 1}
  tasks:
    - name: worker
      replicas: 8
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: localhost/your-training-image
              resources:
                requests: {cpu: 32, huawei.com/Ascend910: 8}
                limits: {huawei.com/Ascend910: 8}
