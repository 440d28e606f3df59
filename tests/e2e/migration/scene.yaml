# Words that start with a dollar sign stand for AWS resources, which scene.rs makes first.
apiVersion: v1
kind: Secret
metadata: {name: oidc}
stringData: {clientID: shop, clientSecret: not-a-secret}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: read-oidc}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [oidc], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: read-oidc}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-oidc}
subjects: [{kind: Group, name: "system:serviceaccounts:kube-system"}]
---
apiVersion: elbv2.k8s.aws/v1beta1
kind: IngressClassParams
metadata: {name: private}
spec:
  group: {name: private}
  scheme: internal
  targetType: ip
  inboundCIDRs: [10.0.0.0/8]
  tags: [{key: tier, value: private}]
  loadBalancerAttributes: [{key: idle_timeout.timeout_seconds, value: "30"}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: private}
spec:
  controller: ingress.k8s.aws/alb
  parameters: {apiGroup: elbv2.k8s.aws, kind: IngressClassParams, name: private}
---
# A group across two namespaces, with both target types.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/group.name: site
    alb.ingress.kubernetes.io/group.order: "10"
    alb.ingress.kubernetes.io/tags: team=shop
spec:
  ingressClassName: alb
  rules:
    - http:
        paths:
          - {pathType: Prefix, path: /api, backend: {service: {name: api, port: {name: http}}}}
          - {pathType: Exact, path: /missing, backend: {service: {name: missing, port: {number: 80}}}}
          - {pathType: Prefix, path: /, backend: {service: {name: web, port: {number: 80}}}}
---
# Its other member.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: blog
  namespace: team-a
  annotations:
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/group.name: site
    alb.ingress.kubernetes.io/healthcheck-path: /healthz
spec:
  ingressClassName: alb
  rules:
    - host: blog.example.com
      http:
        paths:
          - {pathType: Prefix, path: /, backend: {service: {name: blog, port: {number: 80}}}}
---
# HTTPS with SNI, a redirect, OIDC and mutual TLS.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: secure
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/group.name: secure
    alb.ingress.kubernetes.io/listen-ports: '[{"HTTP": 80}, {"HTTPS": 443}, {"HTTPS": 8443}]'
    alb.ingress.kubernetes.io/certificate-arn: $SHOP_CERTIFICATE,$ADMIN_CERTIFICATE
    alb.ingress.kubernetes.io/ssl-redirect: "443"
    alb.ingress.kubernetes.io/ssl-policy: ELBSecurityPolicy-TLS13-1-2-2021-06
    alb.ingress.kubernetes.io/mutual-authentication: '[{"port": 8443, "mode": "verify", "trustStore": "$TRUST_STORE"}]'
    alb.ingress.kubernetes.io/auth-idp-oidc: >-
      {"issuer": "https://login.example.com", "authorizationEndpoint": "https://login.example.com/authorize",
      "tokenEndpoint": "https://login.example.com/token", "userInfoEndpoint": "https://login.example.com/user",
      "secretName": "oidc"}
spec:
  ingressClassName: alb
  rules:
    - host: shop.example.com
      http:
        paths:
          - {pathType: Prefix, path: /, backend: {service: {name: web, port: {number: 80}}}}
    - host: admin.example.com
      http:
        paths:
          - {pathType: Prefix, path: /, backend: {service: {name: guarded, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata:
  name: guarded
  annotations: {alb.ingress.kubernetes.io/auth-type: oidc}
spec:
  selector: {app: admin}
  ports: [{port: 80, targetPort: http}]
---
# Weighted forwards, and the other actions, conditions and transforms.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: rollout
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/actions.weighted: >-
      {"type": "forward", "forwardConfig": {"targetGroups": [
      {"serviceName": "stable", "servicePort": "80", "weight": 70},
      {"serviceName": "canary", "servicePort": 80, "weight": 30}]}}
    alb.ingress.kubernetes.io/actions.closed: >-
      {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "503", "contentType": "text/plain"}}
    alb.ingress.kubernetes.io/actions.moved: '{"type": "redirect", "redirectConfig": {"path": "/new", "statusCode": "HTTP_301"}}'
    alb.ingress.kubernetes.io/conditions.closed: >-
      [{"field": "http-header", "httpHeaderConfig": {"httpHeaderName": "X-Beta", "values": ["on", "yes"]}},
      {"field": "query-string", "queryStringConfig": {"values": [{"key": "v", "value": "2"}]}}]
    alb.ingress.kubernetes.io/conditions.moved: >-
      [{"field": "source-ip", "sourceIpConfig": {"values": ["198.51.100.0/24"]}},
      {"field": "http-request-method", "httpRequestMethodConfig": {"values": ["GET", "HEAD"]}}]
    alb.ingress.kubernetes.io/transforms.api: >-
      [{"type": "url-rewrite", "urlRewriteConfig": {"rewrites": [{"regex": "^/api/(.*)$", "replace": "/$1"}]}}]
spec:
  ingressClassName: alb
  rules:
    - http:
        paths:
          - {pathType: Exact, path: /closed, backend: {service: {name: closed, port: {name: use-annotation}}}}
          - {pathType: Exact, path: /old, backend: {service: {name: moved, port: {name: use-annotation}}}}
          - {pathType: Prefix, path: /api, backend: {service: {name: api, port: {number: 80}}}}
          - {pathType: Prefix, path: /, backend: {service: {name: weighted, port: {name: use-annotation}}}}
---
# Attributes, add-ons, IPv6 and a discovered certificate.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: tuned
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/load-balancer-name: tuned
    alb.ingress.kubernetes.io/ip-address-type: dualstack
    alb.ingress.kubernetes.io/listen-ports: '[{"HTTPS": 443}]'
    alb.ingress.kubernetes.io/inbound-cidrs: 203.0.113.0/24, 2001:db8:ffff::/48
    alb.ingress.kubernetes.io/security-group-prefix-lists: $PREFIX_LIST
    alb.ingress.kubernetes.io/load-balancer-attributes: idle_timeout.timeout_seconds=120,routing.http2.enabled=false
    alb.ingress.kubernetes.io/listener-attributes.HTTPS-443: routing.http.response.server.enabled=false
    alb.ingress.kubernetes.io/target-group-attributes: deregistration_delay.timeout_seconds=30,stickiness.enabled=true
    alb.ingress.kubernetes.io/backend-protocol-version: HTTP2
    alb.ingress.kubernetes.io/success-codes: 200-299
    alb.ingress.kubernetes.io/healthcheck-interval-seconds: "10"
    alb.ingress.kubernetes.io/wafv2-acl-arn: $WEB_ACL
    alb.ingress.kubernetes.io/shield-advanced-protection: "true"
    alb.ingress.kubernetes.io/minimum-load-balancer-capacity: CapacityUnits=200
spec:
  ingressClassName: alb
  defaultBackend: {service: {name: web, port: {number: 80}}}
  rules:
    - host: found.example.com
      http:
        paths:
          - {pathType: ImplementationSpecific, path: /*, backend: {service: {name: api, port: {number: 80}}}}
---
# A security group of the user's own.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: own-groups
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/security-groups: $OWN_GROUP
    alb.ingress.kubernetes.io/manage-backend-security-group-rules: "true"
    alb.ingress.kubernetes.io/target-node-labels: topology.kubernetes.io/zone=us-west-2a
spec:
  ingressClassName: alb
  rules:
    - http:
        paths:
          - {pathType: Prefix, path: /, backend: {service: {name: web, port: {number: 80}}}}
---
# Settings from IngressClassParams.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: by-class
spec:
  ingressClassName: private
  rules:
    - http:
        paths:
          - {pathType: Prefix, path: /, backend: {service: {name: api, port: {number: 80}}}}
---
# An NLB in front of the ALB.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fronted
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/enable-frontend-nlb: "true"
    alb.ingress.kubernetes.io/frontend-nlb-scheme: internet-facing
    alb.ingress.kubernetes.io/frontend-nlb-tags: edge=nlb
spec:
  ingressClassName: alb
  rules:
    - http:
        paths:
          - {pathType: Prefix, path: /, backend: {service: {name: web, port: {number: 80}}}}
---
# Claimed through the webhook, which sets its class.
apiVersion: v1
kind: Service
metadata:
  name: tcp-ip
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-proxy-protocol: "*"
    service.beta.kubernetes.io/aws-load-balancer-attributes: load_balancing.cross_zone.enabled=true
    service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags: team=edge
spec:
  type: LoadBalancer
  selector: {app: web}
  loadBalancerSourceRanges: [203.0.113.0/24]
  ports: [{port: 80, targetPort: http}]
---
# UDP, on an internal NLB.
apiVersion: v1
kind: Service
metadata:
  name: dns
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: external
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-port: "5353"
spec:
  type: LoadBalancer
  selector: {app: resolver}
  ports: [{port: 53, targetPort: 5353, protocol: UDP}]
---
# Only the Nodes that have a Pod are healthy.
apiVersion: v1
kind: Service
metadata:
  name: local
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: instance
    service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled: "true"
spec:
  type: LoadBalancer
  selector: {app: web}
  externalTrafficPolicy: Local
  healthCheckNodePort: 30030
  ports: [{port: 80, targetPort: 8080, nodePort: 30031}]
---
# TLS, ended at the NLB.
apiVersion: v1
kind: Service
metadata:
  name: tls
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-ssl-cert: $SHOP_CERTIFICATE
    service.beta.kubernetes.io/aws-load-balancer-ssl-ports: "443"
    service.beta.kubernetes.io/aws-load-balancer-alpn-policy: HTTP1Only
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol: HTTP
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{name: tls, port: 443, targetPort: 8080}, {name: plain, port: 80, targetPort: 8080}]
---
# An NLB from before they had security groups.
apiVersion: v1
kind: Service
metadata:
  name: no-groups
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: instance
    service.beta.kubernetes.io/aws-load-balancer-disable-nlb-sg: "true"
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080, nodePort: 30032}]
---
# A binding of the user's own. The webhook fills in its target type.
apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata: {name: by-hand}
spec:
  targetGroupARN: $TARGET_GROUP
  serviceRef: {name: legacy, port: 80}
  networking:
    ingress:
      - from: [{ipBlock: {cidr: 10.0.0.0/22}}]
        ports: [{port: http, protocol: TCP}]
