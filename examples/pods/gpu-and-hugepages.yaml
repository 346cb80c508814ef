# A GPU, with CPUs, memory and hugepages from the GPU's zone. Its device plugin must report each device's zone.
apiVersion: v1
kind: Pod
metadata:
  name: gpu-and-hugepages
spec:
  schedulerName: nrt-scheduler
  terminationGracePeriodSeconds: 1
  containers:
    - name: app
      image: busybox:1.37
      command: [sleep, "2147483647"]
      resources:
        limits: {cpu: 4, memory: 1Gi, hugepages-2Mi: 64Mi, nvidia.com/gpu: 1}
