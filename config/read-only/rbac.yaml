# What albatross's commands need in the cluster. Nothing here can write, or read a Secret.
# It is bound to the group albatross-readers and to one ServiceAccount: see docs/commands.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: albatross-reader
  namespace: kube-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: albatross-reader
rules:
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [get, list]
  # Targets are planned with the controller's own watches.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [get, list]
  - apiGroups: [elbv2.k8s.aws]
    resources: [ingressclassparams, targetgroupbindings]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, referencegrants, backendtlspolicies]
    verbs: [get, list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [get, list]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations, targetgroupconfigurations, listenerruleconfigurations]
    verbs: [list]
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators]
    verbs: [list]
  # To find the controller's flags.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: albatross-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: albatross-reader}
subjects:
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: albatross-readers}
  - {kind: ServiceAccount, name: albatross-reader, namespace: kube-system}
---
# In the controller's namespace: its records and its lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: albatross-reader
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: albatross-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: albatross-reader}
subjects:
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: albatross-readers}
  - {kind: ServiceAccount, name: albatross-reader, namespace: kube-system}
