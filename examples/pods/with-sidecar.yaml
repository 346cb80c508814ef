# A pinned container with a helper on the shared CPUs. The helper needs limits too, or nothing in the pod is pinned.
apiVersion: v1
kind: Pod
metadata:
  name: with-sidecar
spec:
  schedulerName: nrt-scheduler
  terminationGracePeriodSeconds: 1
  initContainers:
    - name: helper
      restartPolicy: Always
      image: busybox:1.37
      command: [sleep, "2147483647"]
      resources:
        limits: {cpu: 200m, memory: 64Mi}
  containers:
    - name: app
      image: busybox:1.37
      command: [sleep, "2147483647"]
      resources:
        limits: {cpu: 4, memory: 1Gi}
