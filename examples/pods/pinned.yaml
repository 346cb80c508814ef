# Two CPUs of its own, and memory in the same zone. That takes whole CPUs, and requests that equal the limits.
apiVersion: v1
kind: Pod
metadata:
  name: pinned
spec:
  schedulerName: nrt-scheduler
  terminationGracePeriodSeconds: 1
  containers:
    - name: app
      image: busybox:1.37
      command: [sleep, "2147483647"]
      resources:
        limits: {cpu: 2, memory: 256Mi}  # Requests default to these.
