# Generated from the chart: UPDATE_DOCS=1 scripts/test --test e2e kustomize
---
apiVersion: v1
kind: Service
metadata:
  name: "albatross-webhook"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app.kubernetes.io/name: "albatross"
    app.kubernetes.io/instance: "albatross"
  ports:
    - name: webhook-server
      port: 443
      targetPort: webhook-server
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "albatross-webhook"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
webhooks:
  - name: mtargetgroupbinding.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding
    rules:
      - apiGroups: ["elbv2.k8s.aws"]
        apiVersions: [v1beta1]
        resources: [targetgroupbindings]
        operations: ["CREATE","UPDATE"]
    matchConditions:
      - name: changed
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: mpod.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-v1-pod
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: ["CREATE"]
    namespaceSelector:
      matchExpressions:
      - key: elbv2.k8s.aws/pod-readiness-gate-inject
        operator: In
        values:
        - enabled
    objectSelector:
      matchExpressions:
      - key: app.kubernetes.io/name
        operator: NotIn
        values:
        - albatross
    matchConditions:
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: mpod-drain.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-v1-pod-drain
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: ["CREATE"]
    namespaceSelector:
      matchLabels:
        albatross/drain: enabled
    objectSelector:
      matchExpressions:
      - key: app.kubernetes.io/name
        operator: NotIn
        values:
        - albatross
    matchConditions:
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: mpod-drain-asked.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-v1-pod-drain
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: ["CREATE"]
    namespaceSelector:
      matchExpressions:
      - key: albatross/drain
        operator: NotIn
        values:
        - enabled
    objectSelector:
      matchExpressions:
      - key: app.kubernetes.io/name
        operator: NotIn
        values:
        - albatross
    matchConditions:
      - name: asks
        expression: >-
          'albatross/drain-seconds' in object.metadata.?annotations.orValue({})
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: quicid.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-v1-pod-server-id
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: ["CREATE"]
    namespaceSelector:
      matchExpressions:
      - key: elbv2.k8s.aws/quic-server-id-inject
        operator: In
        values:
        - enabled
    objectSelector:
      matchExpressions:
      - key: app.kubernetes.io/name
        operator: NotIn
        values:
        - albatross
    matchConditions:
      - name: asks
        expression: >-
          'service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers' in object.metadata.?annotations.orValue({})
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: mservice.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-v1-service
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: ["CREATE","UPDATE"]
    matchConditions:
      - name: load-balancer
        expression: >-
          object.spec.type == 'LoadBalancer'
      - name: new-or-class-dropped
        expression: >-
          oldObject == null || has(oldObject.spec.loadBalancerClass)
      - name: no-class
        expression: >-
          !has(object.spec.loadBalancerClass)
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: mservice-finalizer.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /mutate-v1-service
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: ["UPDATE"]
    matchConditions:
      - name: changed
        expression: >-
          object.spec != oldObject.spec || object.metadata.?annotations != oldObject.metadata.?annotations
      - name: finalizer-dropped-or-type-changed
        expression: >-
          'service.k8s.aws/resources' in oldObject.metadata.?finalizers.orValue([]) && (!('service.k8s.aws/resources' in object.metadata.?finalizers.orValue([])) || object.spec.type != oldObject.spec.type)
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: "albatross-webhook"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
webhooks:
  - name: vtargetgroupbinding.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /validate-elbv2-k8s-aws-v1beta1-targetgroupbinding
    rules:
      - apiGroups: ["elbv2.k8s.aws"]
        apiVersions: [v1beta1]
        resources: [targetgroupbindings]
        operations: ["CREATE","UPDATE"]
    matchConditions:
      - name: changed
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: vingressclassparams.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /validate-elbv2-k8s-aws-v1beta1-ingressclassparams
    rules:
      - apiGroups: ["elbv2.k8s.aws"]
        apiVersions: [v1beta1]
        resources: [ingressclassparams]
        operations: ["CREATE","UPDATE"]
    objectSelector:
      matchExpressions:
      - key: app.kubernetes.io/name
        operator: NotIn
        values:
        - albatross
    matchConditions:
      - name: changed
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
  - name: vingress.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /validate-networking-v1-ingress
    rules:
      - apiGroups: ["networking.k8s.io"]
        apiVersions: [v1]
        resources: [ingresses]
        operations: ["CREATE","UPDATE"]
    matchConditions:
      - name: changed
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations != oldObject.metadata.?annotations
      - name: not-being-deleted
        expression: >-
          !has(object.metadata.deletionTimestamp)
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
      - name: ours
        expression: >-
          object.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(object.?spec.?ingressClassName.orValue('')) in ["alb"]
  - name: vingress-other.elbv2.k8s.aws
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: "albatross-webhook"
        namespace: "kube-system"
        path: /validate-networking-v1-ingress
    rules:
      - apiGroups: ["networking.k8s.io"]
        apiVersions: [v1]
        resources: [ingresses]
        operations: ["CREATE","UPDATE"]
    matchConditions:
      - name: changed
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations != oldObject.metadata.?annotations
      - name: no-class-annotation
        expression: >-
          !object.metadata.?annotations[?'kubernetes.io/ingress.class'].hasValue()
      - name: not-being-deleted
        expression: >-
          !has(object.metadata.deletionTimestamp)
      - name: not-known-to-be-ours
        expression: >-
          !(object.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(object.?spec.?ingressClassName.orValue('')) in ["alb"])
      - name: not-the-controller
        expression: >-
          request.userInfo.username != "system:serviceaccount:kube-system:albatross"
