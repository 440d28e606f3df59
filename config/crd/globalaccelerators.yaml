# Generated from crates/api by `UPDATE_CRDS=1 scripts/test --lib crd`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: globalaccelerators.aga.k8s.aws
spec:
  group: aga.k8s.aws
  names:
    kind: GlobalAccelerator
    plural: globalaccelerators
    singular: globalaccelerator
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: ACCELERATOR-NAME
      type: string
    - jsonPath: .status.dnsName
      name: DNS-NAME
      type: string
    - jsonPath: .spec.ipAddressType
      name: TYPE
      type: string
    - jsonPath: .status.status
      name: STATUS
      type: string
    - jsonPath: .status.acceleratorARN
      name: ARN
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Static addresses in front of load balancers.
        properties:
          spec:
            description: An accelerator of AWS Global Accelerator, with its listeners and endpoints.
            properties:
              ipAddressType:
                default: IPV4
                description: The address families of the accelerator.
                enum:
                - IPV4
                - DUAL_STACK
                type: string
              ipAddresses:
                description: Addresses of your own. They count only when the accelerator is created.
                items:
                  type: string
                maxItems: 2
                minItems: 1
                type: array
              listeners:
                description: The ports that it takes traffic on, and where that goes.
                items:
                  properties:
                    clientAffinity:
                      default: NONE
                      description: Whether a client's address always leads to the same endpoint.
                      enum:
                      - SOURCE_IP
                      - NONE
                      type: string
                    endpointGroups:
                      description: One for each region.
                      items:
                        properties:
                          endpoints:
                            description: Up to ten.
                            items:
                              properties:
                                clientIPPreservationEnabled:
                                  default: true
                                  description: Whether the endpoint sees the client's address.
                                  type: boolean
                                endpointID:
                                  description: An ARN or an ID that AWS takes as an endpoint.
                                  maxLength: 255
                                  type: string
                                name:
                                  description: The object's name.
                                  type: string
                                namespace:
                                  description: The object's namespace. Another than the accelerator's needs a ReferenceGrant.
                                  type: string
                                type:
                                  description: The kind of the object whose load balancer it is, or `EndpointID`.
                                  enum:
                                  - EndpointID
                                  - Service
                                  - Ingress
                                  - Gateway
                                  type: string
                                weight:
                                  default: 128
                                  description: Its share of the group's traffic.
                                  format: int32
                                  maximum: 255.0
                                  minimum: 0.0
                                  type: integer
                              required:
                              - type
                              type: object
                              x-kubernetes-validations:
                              - message: >-
                                  the type EndpointID takes an endpointID and no name, and the other types a name
                                  and no endpointID
                                rule: >-
                                  has(self.endpointID) == (self.type == 'EndpointID') && has(self.name) !=
                                  has(self.endpointID)
                            type: array
                          portOverrides:
                            description: The listener's ports that lead to another port of the endpoints.
                            items:
                              properties:
                                endpointPort:
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                                listenerPort:
                                  format: int32
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                              required:
                              - endpointPort
                              - listenerPort
                              type: object
                            type: array
                          region:
                            description: It is the cluster's if absent.
                            maxLength: 255
                            type: string
                          trafficDialPercentage:
                            default: 100
                            description: How much of the traffic that is nearest to this region it takes.
                            format: int32
                            maximum: 100.0
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                    portRanges:
                      description: They are those of the endpoint if absent, where the accelerator has only one.
                      items:
                        description: Both ends are included.
                        properties:
                          fromPort:
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          toPort:
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        required:
                        - fromPort
                        - toPort
                        type: object
                        x-kubernetes-validations:
                        - message: fromPort must not be above toPort
                          rule: self.fromPort <= self.toPort
                      maxItems: 10
                      minItems: 1
                      type: array
                    protocol:
                      description: It is that of the endpoint if absent, where the accelerator has only one.
                      enum:
                      - TCP
                      - UDP
                      type: string
                  type: object
                type: array
              name:
                description: The accelerator's name in AWS. It is generated if absent.
                maxLength: 64
                minLength: 1
                pattern: ^[a-zA-Z0-9_-]{1,64}$
                type: string
              tags:
                additionalProperties:
                  type: string
                description: Tags for the accelerator.
                type: object
            type: object
          status:
            properties:
              acceleratorARN:
                type: string
              conditions:
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              dnsName:
                type: string
              dualStackDnsName:
                type: string
              ipSets:
                items:
                  properties:
                    ipAddressFamily:
                      type: string
                    ipAddresses:
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              observedGeneration:
                description: The generation that was last applied in full.
                format: int64
                type: integer
              status:
                description: "`DEPLOYED`, `IN_PROGRESS` or `DELETING`."
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
