# The schema accepts what the CRD of k8stopologyawareschedwg/noderesourcetopology-api accepts, so either can replace
# the other. This one adds the short name `nrt` and the printer columns.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    plural: noderesourcetopologies
    singular: noderesourcetopology
    shortNames: [node-res-topo, nrt]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Policy
          type: string
          description: The policy of the kubelet's topology manager.
          jsonPath: .attributes[?(@.name=="topologyManagerPolicy")].value
        - name: Scope
          type: string
          description: Whether the kubelet aligns each container or the whole pod.
          jsonPath: .attributes[?(@.name=="topologyManagerScope")].value
        # A column shows only the first match of its path, so the agent joins the zones' figures in an annotation.
        - &free-cpus
          name: Free CPUs
          type: string
          description: The CPUs available in each zone.
          jsonPath: .metadata.annotations.nrt-operator/free-cpus
        - name: Accounting
          type: string
          priority: 1
          description: Whether the figures are exact or cautious estimates.
          jsonPath: .attributes[?(@.name=="accounting")].value
        - &age
          name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: What each NUMA zone of the node with the same name has, and how much of it is free.
          type: object
          required: [zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            attributes: &attributes
              description: Further facts, as pairs of a name and a value.
              type: array
              items:
                type: object
                required: [name, value]
                properties:
                  name: {type: string}
                  value: {type: string}
            topologyPolicies: &policies
              description: The topology manager's policy and scope in one word. In v1alpha2, prefer the attributes.
              type: array
              items: {type: string}
            zones: &zones
              description: The parts of the node that have resources of their own.
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name:
                    description: For a NUMA zone, `node-` and its position, from 0.
                    type: string
                  type:
                    description: For a NUMA zone, `Node`.
                    type: string
                  parent:
                    description: The zone that contains this one, if any.
                    type: string
                  attributes: *attributes
                  costs:
                    description: The distance from this zone to each named zone.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string}
                        value: {type: integer, format: int64}
                  resources:
                    description: The zone's CPUs, memory, hugepages and devices.
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: {type: string}
                        capacity:
                          description: All that the zone has.
                          x-kubernetes-int-or-string: true
                          anyOf: &integer-or-string [{type: integer}, {type: string}]
                          pattern: &quantity '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                        allocatable:
                          description: The part of the capacity that is meant for pods.
                          x-kubernetes-int-or-string: true
                          anyOf: *integer-or-string
                          pattern: *quantity
                        available:
                          description: The part of the allocatable amount that no pod holds.
                          x-kubernetes-int-or-string: true
                          anyOf: *integer-or-string
                          pattern: *quantity
    - name: v1alpha1
      served: true
      storage: false
      additionalPrinterColumns:
        - name: Policy
          type: string
          description: The policy and scope of the kubelet's topology manager.
          jsonPath: .topologyPolicies[0]
        - *free-cpus
        - *age
      schema:
        openAPIV3Schema:
          description: What each NUMA zone of the node with the same name has, and how much of it is free.
          type: object
          required: [topologyPolicies, zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            topologyPolicies: *policies
            zones: *zones
