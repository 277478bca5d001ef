---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: acltokens.legate.consul
spec:
  group: legate.consul
  names:
    categories:
    - legate
    kind: ACLToken
    listKind: ACLTokenList
    plural: acltokens
    singular: acltoken
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.id
      name: Accessor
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
        description: ACLToken is a Consul ACL token.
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
            description: ACLTokenSpec never holds the secret itself.
            properties:
              accessorID:
                description: AccessorID is a UUID. The default is derived from the
                  owner and metadata.name.
                type: string
              deliverTo:
                description: DeliverTo receives the secret. The controller's default
                  is a Secret named as this object.
                properties:
                  file:
                    description: File is for legate apply, and relative to the document.
                      The controller ignores it.
                    type: string
                  secretKey:
                    description: SecretKey is the key in that Secret. The default
                      is token.
                    type: string
                  secretName:
                    description: 'SecretName is for the controller: a Secret in state.acls.secretNamespace.'
                    type: string
                type: object
              description:
                type: string
              local:
                description: Local keeps the token to one datacenter. Changing it
                  replaces the token.
                type: boolean
              nodeIdentities:
                items:
                  description: NodeIdentity grants what an agent of that name needs.
                  properties:
                    datacenter:
                      type: string
                    name:
                      type: string
                  required:
                  - datacenter
                  - name
                  type: object
                type: array
              policies:
                description: Policies holds Consul's names or IDs. They may have been
                  made elsewhere.
                items:
                  type: string
                type: array
              roles:
                description: Roles holds Consul's names or IDs. They may have been
                  made elsewhere.
                items:
                  type: string
                type: array
              secretFrom:
                description: SecretFrom holds the secret, a UUID. Without it Consul
                  generates one.
                properties:
                  file:
                    description: File is for legate apply, and relative to the document.
                      The controller ignores it.
                    type: string
                  secretKey:
                    description: SecretKey is the key in that Secret. The default
                      is token.
                    type: string
                  secretName:
                    description: 'SecretName is for the controller: a Secret in state.acls.secretNamespace.'
                    type: string
                type: object
              serviceIdentities:
                items:
                  description: ServiceIdentity grants what a service of that name
                    needs.
                  properties:
                    datacenters:
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                  required:
                  - name
                  type: object
                type: array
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
