# Generated from crates/api by `UPDATE_CRDS=1 scripts/test --lib crd`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: albtargetcontrolconfigs.elbv2.k8s.aws
spec:
  group: elbv2.k8s.aws
  names:
    kind: ALBTargetControlConfig
    plural: albtargetcontrolconfigs
    singular: albtargetcontrolconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.image
      name: IMAGE
      type: string
    - jsonPath: .spec.destinationAddress
      name: DESTINATION
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: How the target control agent is added to Pods.
        properties:
          spec:
            description: The settings of the agent. A Pod's annotations replace them one by one.
            properties:
              controlAddress:
                description: Where it takes the load balancer's control traffic.
                pattern: ^.+:[0-9]+$
                type: string
              dataAddress:
                description: Where it takes the load balancer's requests, as an address and a port.
                pattern: ^.+:[0-9]+$
                type: string
              destinationAddress:
                description: Where the application listens.
                pattern: ^.+:[0-9]+$
                type: string
              image:
                description: The agent's image.
                type: string
              maxConcurrency:
                default: 1
                description: How many requests the application gets at once.
                format: int32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              protocolVersion:
                description: The protocol version of the target group.
                enum:
                - HTTP1
                - HTTP2
                - GRPC
                type: string
              resources:
                description: Those of the agent's container.
                properties:
                  claims:
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: >-
                            Name must match the name of one entry in pod.spec.resourceClaims of the Pod
                            where this field is used. It makes that resource available inside a container.
                          type: string
                        request:
                          description: >-
                            Request is the name chosen for a request in the referenced claim. If empty,
                            everything from the claim is made available, otherwise only the result of this
                            request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      description: >-
                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                        This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      description: >-
                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                        This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              rustLog:
                description: The agent's log level.
                enum:
                - debug
                - info
                - error
                type: string
              tlsCertPath:
                description: The agent's certificate, in a volume that one of the Pod's containers mounts.
                type: string
              tlsKeyPath:
                description: The certificate's key, likewise.
                type: string
              tlsSecurityPolicy:
                description: The TLS policy of the target group.
                type: string
            required:
            - controlAddress
            - dataAddress
            - destinationAddress
            - image
            type: object
        type: object
    served: true
    storage: true
