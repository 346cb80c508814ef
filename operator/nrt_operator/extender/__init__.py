"""The operator beside a kube-scheduler, which keeps it from binding pods that a kubelet would refuse."""
