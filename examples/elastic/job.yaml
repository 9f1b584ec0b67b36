# Runs train.py on four nodes of one SuperPod. After a fault it may go on with two.
# See docs/guides/elastic.md#a-program-that-can-be-resized.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train-checkpoints
spec:
  # The master may come back on another node, so the storage must not be local to one.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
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
    # since train.py can run at any size:
    # matrix.openfuyao.cn/elastic-policy: fit
spec:
  schedulerName: volcano
  minAvailable: 4
  networkTopology: {mode: hard, highestTierAllowed: 1}
  # These tell each pod its rank, the number of pods and the master's address.
  plugins: {pytorch: [], svc: []}
  # When one process is lost, all start again from the checkpoint.
  maxRetry: 100
  policies:
    - {events: [PodFailed, PodEvicted], action: RestartJob}
  tasks:
    - name: master
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          # Time to write a checkpoint after SIGTERM.
          terminationGracePeriodSeconds: 300
          containers:
            - name: train
              image: &image localhost/your-pytorch-image
              command: &command [python, /code/train.py, /checkpoints/train.pt, "1600"]
              resources: &resources
                requests: {huawei.com/Ascend910: 8}
                limits: {huawei.com/Ascend910: 8}
              volumeMounts:
                - {name: code, mountPath: /code}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - {name: code, configMap: {name: train-code}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: train-checkpoints}}
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 300
          containers:
            - name: train
              image: *image
              command: *command
              resources: *resources
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: train-code}}
