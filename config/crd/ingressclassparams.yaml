# Generated from crates/api by `UPDATE_CRDS=1 scripts/test --lib crd`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ingressclassparams.elbv2.k8s.aws
spec:
  group: elbv2.k8s.aws
  names:
    kind: IngressClassParams
    plural: ingressclassparams
    singular: ingressclassparam
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.group.name
      name: GROUP-NAME
      type: string
    - jsonPath: .spec.scheme
      name: SCHEME
      type: string
    - jsonPath: .spec.ipAddressType
      name: IP-ADDRESS-TYPE
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Settings that an IngressClass imposes on its Ingresses.
        properties:
          spec:
            description: >-
              Settings for every Ingress of a class. Each one that is set replaces the
              matching annotation.
            properties:
              PrefixListsIDs:
                description: The older spelling of `prefixListsIDs`.
                items:
                  type: string
                type: array
              certificateArn:
                description: The ARNs of the certificates of HTTPS listeners.
                items:
                  type: string
                type: array
              group:
                description: The group that the Ingresses join, to share one load balancer.
                properties:
                  name:
                    description: The name of the group.
                    type: string
                required:
                - name
                type: object
              inboundCIDRs:
                description: The CIDRs that may reach the load balancer.
                items:
                  type: string
                type: array
              ipAddressType:
                description: The address families of the load balancer.
                enum:
                - ipv4
                - dualstack
                - dualstack-without-public-ipv4
                type: string
              ipamConfiguration:
                description: Where the load balancer's public addresses come from.
                properties:
                  ipv4IPAMPoolId:
                    description: The ID of an IPv4 IPAM pool.
                    type: string
                type: object
              listeners:
                description: Attributes of listeners. An entry does not create its listener.
                items:
                  description: Attributes for the listener with this protocol and port.
                  properties:
                    listenerAttributes:
                      description: The attributes to set.
                      items:
                        description: A tag or an attribute.
                        properties:
                          key:
                            description: Its name.
                            type: string
                          value:
                            description: Its value.
                            type: string
                        required:
                        - key
                        - value
                        type: object
                      type: array
                    port:
                      description: The port of the listener.
                      format: int32
                      type: integer
                    protocol:
                      description: "`HTTP` or `HTTPS`."
                      type: string
                  type: object
                type: array
              loadBalancerAttributes:
                description: Attributes of the load balancer.
                items:
                  description: A tag or an attribute.
                  properties:
                    key:
                      description: Its name.
                      type: string
                    value:
                      description: Its value.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
              loadBalancerName:
                description: The name of the load balancer.
                type: string
              minimumLoadBalancerCapacity:
                description: Capacity to reserve for the load balancer.
                properties:
                  capacityUnits:
                    description: The number of load balancer capacity units; 0 ends the reservation.
                    format: int32
                    type: integer
                required:
                - capacityUnits
                type: object
              namespaceSelector:
                description: The namespaces that may use the class. All of them if absent or empty.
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
              prefixListsIDs:
                description: The prefix lists that may reach the load balancer.
                items:
                  type: string
                type: array
              scheme:
                description: Whether the load balancer can be reached from the internet.
                enum:
                - internal
                - internet-facing
                type: string
              sslPolicy:
                description: The TLS policy of HTTPS listeners.
                type: string
              sslRedirectPort:
                description: The HTTPS port to which HTTP listeners redirect.
                type: string
              subnets:
                description: The subnets of the load balancer.
                properties:
                  ids:
                    description: The IDs of the subnets.
                    items:
                      pattern: subnet-[0-9a-f]+
                      type: string
                    minItems: 1
                    type: array
                  tags:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: For each tag key, the values of which a subnet must have one.
                    type: object
                type: object
              tags:
                description: Tags for the AWS resources.
                items:
                  description: A tag or an attribute.
                  properties:
                    key:
                      description: Its name.
                      type: string
                    value:
                      description: Its value.
                      type: string
                  required:
                  - key
                  - value
                  type: object
                type: array
              targetType:
                description: Whether traffic goes to node ports (`instance`) or straight to Pods (`ip`).
                enum:
                - instance
                - ip
                type: string
              wafv2AclArn:
                description: The ARN of the WAFv2 web ACL.
                type: string
              wafv2AclName:
                description: The name of the WAFv2 web ACL.
                type: string
            type: object
            x-kubernetes-validations:
            - message: prefixListsIDs and PrefixListsIDs are two spellings of one field; set only one
              rule: "!(has(self.prefixListsIDs) && has(self.PrefixListsIDs))"
        type: object
    served: true
    storage: true
