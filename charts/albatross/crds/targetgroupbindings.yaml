# Generated from crates/api by `UPDATE_CRDS=1 scripts/test --lib crd`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetgroupbindings.elbv2.k8s.aws
spec:
  group: elbv2.k8s.aws
  names:
    kind: TargetGroupBinding
    plural: targetgroupbindings
    singular: targetgroupbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceRef.name
      name: SERVICE-NAME
      type: string
    - jsonPath: .spec.serviceRef.port
      name: SERVICE-PORT
      type: string
    - jsonPath: .spec.targetType
      name: TARGET-TYPE
      type: string
    - jsonPath: .spec.targetGroupARN
      name: ARN
      priority: 1
      type: string
    - jsonPath: .spec.targetGroupName
      name: NAME
      priority: 2
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps the targets of an AWS target group equal to the endpoints of a Service.
        properties:
          spec:
            description: Keeps the targets of an AWS target group equal to the endpoints of a Service.
            properties:
              assumeRoleExternalId:
                description: The external ID that the role's trust policy asks for.
                type: string
              iamRoleArnToAssume:
                description: The IAM role to assume for a target group in another account.
                type: string
              multiClusterTargetGroup:
                description: >-
                  Whether others register targets too. If so, only this binding's own are ever
                  deregistered.
                type: boolean
              networking:
                description: Traffic to allow in the security groups of the targets.
                properties:
                  ingress:
                    description: The rules, all of which apply.
                    items:
                      description: Allows each of the peers to reach each of the ports.
                      properties:
                        from:
                          description: Where the traffic comes from.
                          items:
                            description: A source of traffic. Of the two fields, `securityGroup` wins.
                            properties:
                              ipBlock:
                                description: A range of addresses.
                                properties:
                                  cidr:
                                    description: An IPv4 or IPv6 CIDR.
                                    type: string
                                required:
                                - cidr
                                type: object
                              securityGroup:
                                description: The members of a security group.
                                properties:
                                  groupID:
                                    description: The ID of the security group.
                                    type: string
                                required:
                                - groupID
                                type: object
                            type: object
                          type: array
                        ports:
                          description: Where it goes. An empty list allows nothing.
                          items:
                            description: A port of the targets.
                            properties:
                              port:
                                description: >-
                                  A number or, for `ip` targets, the name of a container port. Every port if
                                  absent.
                                x-kubernetes-int-or-string: true
                              protocol:
                                description: "`TCP` if absent."
                                enum:
                                - TCP
                                - UDP
                                type: string
                            type: object
                          type: array
                      required:
                      - from
                      - ports
                      type: object
                    type: array
                type: object
              serviceRef:
                description: The Service, in the binding's namespace, whose endpoints are registered.
                properties:
                  name:
                    description: The name of the Service.
                    type: string
                  port:
                    description: The number or name of the Service's port.
                    x-kubernetes-int-or-string: true
                required:
                - name
                - port
                type: object
              targetGroupARN:
                description: The ARN of the target group.
                type: string
              targetGroupName:
                description: The name of the target group, from which a missing ARN is filled in on creation.
                type: string
              targetType:
                description: Whether nodes (`instance`) or Pods (`ip`) are registered. Filled in on creation.
                enum:
                - instance
                - ip
                type: string
            required:
            - serviceRef
            type: object
          status:
            description: What the controller last did about a binding.
            properties:
              observedGeneration:
                description: The generation that the controller last acted on.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceRef.name
      name: SERVICE-NAME
      type: string
    - jsonPath: .spec.serviceRef.port
      name: SERVICE-PORT
      type: string
    - jsonPath: .spec.targetType
      name: TARGET-TYPE
      type: string
    - jsonPath: .spec.targetGroupARN
      name: ARN
      priority: 1
      type: string
    - jsonPath: .spec.targetGroupName
      name: NAME
      priority: 2
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Keeps the targets of an AWS target group equal to the endpoints of a Service.
        properties:
          spec:
            description: Keeps the targets of an AWS target group equal to the endpoints of a Service.
            properties:
              assumeRoleExternalId:
                description: The external ID that the role's trust policy asks for.
                type: string
              iamRoleArnToAssume:
                description: The IAM role to assume for a target group in another account.
                type: string
              ipAddressType:
                description: The address family of the target group. Filled in on creation; `ipv4` if absent.
                enum:
                - ipv4
                - ipv6
                type: string
              multiClusterTargetGroup:
                description: >-
                  Whether others register targets too. If so, only this binding's own are ever
                  deregistered.
                type: boolean
              networking:
                description: Traffic to allow in the security groups of the targets.
                properties:
                  ingress:
                    description: The rules, all of which apply.
                    items:
                      description: Allows each of the peers to reach each of the ports.
                      properties:
                        from:
                          description: Where the traffic comes from.
                          items:
                            description: A source of traffic. Of the two fields, `securityGroup` wins.
                            properties:
                              ipBlock:
                                description: A range of addresses.
                                properties:
                                  cidr:
                                    description: An IPv4 or IPv6 CIDR.
                                    type: string
                                required:
                                - cidr
                                type: object
                              securityGroup:
                                description: The members of a security group.
                                properties:
                                  groupID:
                                    description: The ID of the security group.
                                    type: string
                                required:
                                - groupID
                                type: object
                            type: object
                          type: array
                        ports:
                          description: Where it goes. An empty list allows nothing.
                          items:
                            description: A port of the targets.
                            properties:
                              port:
                                description: >-
                                  A number or, for `ip` targets, the name of a container port. Every port if
                                  absent.
                                x-kubernetes-int-or-string: true
                              protocol:
                                description: "`TCP` if absent."
                                enum:
                                - TCP
                                - UDP
                                type: string
                            type: object
                          type: array
                      required:
                      - from
                      - ports
                      type: object
                    type: array
                type: object
              nodeSelector:
                description: Limits `instance` targets to the nodes that match.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              serviceRef:
                description: The Service, in the binding's namespace, whose endpoints are registered.
                properties:
                  name:
                    description: The name of the Service.
                    type: string
                  port:
                    description: The number or name of the Service's port.
                    x-kubernetes-int-or-string: true
                required:
                - name
                - port
                type: object
              targetGroupARN:
                description: The ARN of the target group.
                type: string
              targetGroupName:
                description: The name of the target group, from which a missing ARN is filled in on creation.
                type: string
              targetGroupProtocol:
                description: The protocol of the target group. Filled in on creation.
                enum:
                - HTTP
                - HTTPS
                - TCP
                - TLS
                - UDP
                - TCP_UDP
                - QUIC
                - TCP_QUIC
                type: string
              targetType:
                description: Whether nodes (`instance`) or Pods (`ip`) are registered. Filled in on creation.
                enum:
                - instance
                - ip
                type: string
              vpcID:
                description: The VPC of the target group. Filled in on creation; the cluster's if absent.
                type: string
            required:
            - serviceRef
            type: object
          status:
            description: What the controller last did about a binding.
            properties:
              conditions:
                description: "`Ready` says whether the targets are registered and their security group rules in place."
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
              observedGeneration:
                description: The generation that the conditions describe.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
