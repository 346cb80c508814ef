# Each container gets its CPUs, memory and devices from one zone, or the pod is refused.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
topologyManagerPolicy: single-numa-node
cpuManagerPolicy: static
reservedSystemCPUs: "0,1"
memoryManagerPolicy: Static
# The kubelet starts only if reservedMemory equals the sum of these three.
systemReserved: {memory: 512Mi}
kubeReserved: {memory: 412Mi}
evictionHard: {memory.available: 100Mi, nodefs.available: 10%, nodefs.inodesFree: 5%, imagefs.available: 15%}
reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]
