# All of a pod's containers share one zone, and get whole cores. A request that splits a core is refused.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
topologyManagerPolicy: single-numa-node
topologyManagerScope: pod
cpuManagerPolicyOptions: {full-pcpus-only: "true"}
cpuManagerPolicy: static
reservedSystemCPUs: "0,1"
memoryManagerPolicy: Static
# The kubelet starts only if reservedMemory equals the sum of these three.
systemReserved: {memory: 512Mi}
kubeReserved: {memory: 412Mi}
evictionHard: {memory.available: 100Mi, nodefs.available: 10%, nodefs.inodesFree: 5%, imagefs.available: 15%}
reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]
