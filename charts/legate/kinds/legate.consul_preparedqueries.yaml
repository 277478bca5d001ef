---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: preparedqueries.legate.consul
spec:
  group: legate.consul
  names:
    categories:
    - legate
    kind: PreparedQuery
    listKind: PreparedQueryList
    plural: preparedqueries
    singular: preparedquery
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.service.name
      name: Service
      type: string
    - jsonPath: .status.id
      name: ID
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PreparedQuery is a Consul prepared query, or a template of them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: PreparedQuerySpec is served as NAME.query.consul.
            properties:
              dnsTTL:
                description: DNSTTL is a duration.
                type: string
              name:
                description: |-
                  Name is the query's name in Consul. The default is metadata.name.
                  A template with the name "" catches every query that nothing else matches.
                type: string
              service:
                description: QueryService says which instances a query returns.
                properties:
                  connect:
                    type: boolean
                  failover:
                    description: QueryFailover lists the datacenters to ask when no
                      instance here is healthy.
                    properties:
                      datacenters:
                        items:
                          type: string
                        type: array
                      nearestN:
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                  ignoreCheckIDs:
                    items:
                      type: string
                    type: array
                  name:
                    type: string
                  near:
                    description: Near sorts by distance from a node, _agent or _ip.
                    type: string
                  nodeMeta:
                    additionalProperties:
                      type: string
                    type: object
                  onlyPassing:
                    description: OnlyPassing leaves out instances with a warning,
                      too.
                    type: boolean
                  serviceMeta:
                    additionalProperties:
                      type: string
                    type: object
                  tags:
                    description: Tags must all be present, or absent if they start
                      with "!".
                    items:
                      type: string
                    type: array
                required:
                - name
                type: object
              template:
                description: QueryTemplate makes the name a prefix, and fills ${...}
                  in the service's fields.
                properties:
                  regexp:
                    description: Regexp supplies ${match(N)}.
                    type: string
                  removeEmptyTags:
                    type: boolean
                  type:
                    enum:
                    - name_prefix_match
                    type: string
                type: object
            required:
            - service
            type: object
          status:
            description: Status is what the controller last found.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              id:
                description: 'ID is what Consul calls the object: an ID, an accessor,
                  a key, or node/service.'
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
