# What a cluster that runs the AWS Load Balancer Controller v3.5.0 has: its names, rights and webhooks.
apiVersion: v1
kind: ServiceAccount
metadata: {name: aws-load-balancer-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: aws-load-balancer-controller-role}
rules:
  - {apiGroups: [""], resources: [endpoints, namespaces, nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [""], resources: [pods/status, services/status], verbs: [patch, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, delete, get, update]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch, update]}
  - {apiGroups: [elbv2.k8s.aws], resources: [ingressclassparams], verbs: [get, list, watch]}
  - {apiGroups: [elbv2.k8s.aws], resources: [albtargetcontrolconfigs], verbs: [get]}
  - {apiGroups: [aga.k8s.aws], resources: [globalaccelerators], verbs: [get, list, watch, patch]}
  - {apiGroups: [aga.k8s.aws], resources: [globalaccelerators/status, globalaccelerators/finalizers], verbs: [patch, update]}
  - {apiGroups: [elbv2.k8s.aws], resources: [targetgroupbindings/status], verbs: [patch, update]}
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [get, list, watch, create, delete, patch, update]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tcproutes, tlsroutes, udproutes, listenersets]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, referencegrants]
    verbs: [get, list, watch, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, listenersets/status,
      httproutes/status, grpcroutes/status, tcproutes/status, tlsroutes/status, udproutes/status]
    verbs: [get, patch, update]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets/finalizers, httproutes/finalizers, grpcroutes/finalizers,
      tcproutes/finalizers, tlsroutes/finalizers, udproutes/finalizers]
    verbs: [update]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/finalizers, gateways/finalizers]
    verbs: [patch, update]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations, targetgroupconfigurations, listenerruleconfigurations]
    verbs: [get, list, watch, patch]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations/status, targetgroupconfigurations/status,
      listenerruleconfigurations/status]
    verbs: [get, patch, update]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations/finalizers, targetgroupconfigurations/finalizers,
      listenerruleconfigurations/finalizers]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: aws-load-balancer-controller-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-load-balancer-controller-role}
subjects: [{kind: ServiceAccount, name: aws-load-balancer-controller, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: aws-load-balancer-controller-leader-election-role, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [aws-load-balancer-controller-leader]
    verbs: [get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: aws-load-balancer-controller-leader-election-rolebinding, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aws-load-balancer-controller-leader-election-role}
subjects: [{kind: ServiceAccount, name: aws-load-balancer-controller, namespace: kube-system}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: alb}
spec: {controller: ingress.k8s.aws/alb}
---
apiVersion: v1
kind: Secret
metadata: {name: aws-load-balancer-tls, namespace: kube-system}
type: kubernetes.io/tls
data: {tls.crt: "$CERTIFICATE", tls.key: "$KEY"}
---
apiVersion: v1
kind: Service
metadata: {name: aws-load-balancer-webhook-service, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: aws-load-balancer-controller}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aws-load-balancer-controller
  namespace: kube-system
  labels: &labels {app.kubernetes.io/name: aws-load-balancer-controller}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: aws-load-balancer-controller
      volumes: [{name: cert, secret: {secretName: aws-load-balancer-tls}}]
      containers:
        - name: aws-load-balancer-controller
          image: controller
          args: [--cluster-name=$CLUSTER, --ingress-class=alb]
          volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: aws-load-balancer-webhook}
webhooks:
  - name: mservice.elbv2.k8s.aws
    <<: &review {admissionReviewVersions: [v1], sideEffects: None}
    clientConfig:
      caBundle: &ca "$CERTIFICATE"
      service:
        <<: &service {name: aws-load-balancer-webhook-service, namespace: kube-system}
        path: /mutate-v1-service
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE]}]
    objectSelector:
      matchExpressions:
        - &not-self {key: app.kubernetes.io/name, operator: NotIn, values: [aws-load-balancer-controller]}
  - name: mpod.elbv2.k8s.aws
    <<: *review
    failurePolicy: Ignore
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /mutate-v1-pod}}
    rules: &pods [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
    objectSelector: {matchExpressions: [*not-self]}
    namespaceSelector: {matchLabels: {elbv2.k8s.aws/pod-readiness-gate-inject: enabled}}
  - name: quicid.elbv2.k8s.aws
    <<: *review
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /mutate-v1-pod-server-id}}
    rules: *pods
    objectSelector: {matchExpressions: [*not-self]}
    namespaceSelector: {matchLabels: {elbv2.k8s.aws/quic-server-id-inject: enabled}}
  - name: alb-target-control.namespace.elbv2.k8s.aws
    <<: *review
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /mutate-alb-target-control-namespace-v1-pod}}
    rules: *pods
    objectSelector:
      matchExpressions:
        - *not-self
        - {key: elbv2.k8s.aws/alb-target-control-agent-inject, operator: NotIn, values: ["false"]}
    namespaceSelector: {matchLabels: {elbv2.k8s.aws/alb-target-control-agent-injection: enabled}}
  - name: alb-target-control.object.elbv2.k8s.aws
    <<: *review
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /mutate-alb-target-control-object-v1-pod}}
    rules: *pods
    objectSelector:
      matchExpressions: [*not-self]
      matchLabels: {elbv2.k8s.aws/alb-target-control-agent-inject: "true"}
    namespaceSelector:
      matchExpressions: [{key: elbv2.k8s.aws/alb-target-control-agent-injection, operator: DoesNotExist}]
  - name: mtargetgroupbinding.elbv2.k8s.aws
    <<: *review
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding}}
    rules:
      - {apiGroups: [elbv2.k8s.aws], apiVersions: [v1beta1], resources: [targetgroupbindings], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: aws-load-balancer-webhook}
webhooks:
  - name: vtargetgroupbinding.elbv2.k8s.aws
    <<: &review {admissionReviewVersions: [v1], sideEffects: None}
    clientConfig:
      caBundle: &ca "$CERTIFICATE"
      service:
        <<: &service {name: aws-load-balancer-webhook-service, namespace: kube-system}
        path: /validate-elbv2-k8s-aws-v1beta1-targetgroupbinding
    rules:
      - {apiGroups: [elbv2.k8s.aws], apiVersions: [v1beta1], resources: [targetgroupbindings], operations: [CREATE, UPDATE]}
  - name: vingressclassparams.elbv2.k8s.aws
    <<: *review
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /validate-elbv2-k8s-aws-v1beta1-ingressclassparams}}
    rules:
      - {apiGroups: [elbv2.k8s.aws], apiVersions: [v1beta1], resources: [ingressclassparams], operations: [CREATE, UPDATE]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [aws-load-balancer-controller]}]
  - name: vingress.elbv2.k8s.aws
    <<: *review
    clientConfig: {caBundle: *ca, service: {<<: *service, path: /validate-networking-v1-ingress}}
    rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}]
