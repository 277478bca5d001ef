---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: externalservices.legate.consul
spec:
  group: legate.consul
  names:
    categories:
    - legate
    kind: ExternalService
    listKind: ExternalServiceList
    plural: externalservices
    singular: externalservice
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .spec.port
      name: Port
      type: integer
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
        description: ExternalService is a service in Consul's catalog that no agent
          runs.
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
            description: ExternalServiceSpec is one instance of a service.
            properties:
              address:
                description: Address is an IP address or a DNS name.
                type: string
              checks:
                description: Checks are run by the controller or by legate monitor.
                items:
                  description: Check has either HTTP or TCP.
                  properties:
                    body:
                      type: string
                    header:
                      additionalProperties:
                        items:
                          type: string
                        type: array
                      description: Header can be read by any token that reads the
                        service.
                      type: object
                    http:
                      description: HTTP is a URL. 2xx passes, 429 warns, and all else
                        is critical.
                      type: string
                    initialStatus:
                      description: InitialStatus holds until the check first runs.
                        The default is passing.
                      enum:
                      - passing
                      - warning
                      - critical
                      type: string
                    interval:
                      description: Interval is a duration of at least 1s. The default
                        is 10s.
                      type: string
                    method:
                      type: string
                    name:
                      type: string
                    tcp:
                      description: TCP is a host:port that must accept a connection.
                      type: string
                    timeout:
                      description: Timeout is a duration. The default is 5s.
                      type: string
                    tlsServerName:
                      type: string
                    tlsSkipVerify:
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              id:
                description: ID tells the instances on one node apart. The default
                  is metadata.name.
                type: string
              meta:
                additionalProperties:
                  type: string
                type: object
              name:
                description: Name is the service's name. The default is metadata.name.
                type: string
              node:
                description: Node is a node without an agent, made if it is missing.
                  The default is external-ID.
                type: string
              port:
                format: int32
                maximum: 65535
                minimum: 0
                type: integer
              tags:
                items:
                  type: string
                type: array
            required:
            - address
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
