# Generated from the chart: UPDATE_DOCS=1 scripts/test --test e2e kustomize
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "albatross"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "albatross"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods/status, services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # A multi-cluster binding records its targets in a ConfigMap beside it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update, delete]
  # To tell a workload that is scaled to zero from a selector that matches none.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, replicasets]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [ingressclassparams]
    verbs: [get, list, watch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways]
    verbs: [get, list, watch, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, listenersets/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status]
    verbs: [patch]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations, targetgroupconfigurations, listenerruleconfigurations]
    verbs: [list, watch, patch]
  - apiGroups: [gateway.k8s.aws]
    resources: [listenerruleconfigurations/status]
    verbs: [patch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [albtargetcontrolconfigs]
    verbs: [get]
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators]
    verbs: [get, list, watch, patch]
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: ["albatross-webhook"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "albatross"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "albatross"
subjects:
  - kind: ServiceAccount
    name: "albatross"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "albatross"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Upstream's lease, so that the two never act at once.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [aws-load-balancer-controller-leader]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["albatross-webhook"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "albatross"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: albatross
    app.kubernetes.io/name: albatross
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "albatross"
subjects:
  - kind: ServiceAccount
    name: "albatross"
    namespace: "kube-system"
