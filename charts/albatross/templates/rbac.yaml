{{- $name := include "albatross.fullname" . }}
{{- $selfIssued := eq (include "albatross.issuer" .) "self" }}
{{- if or .Values.serviceAccount.create .Values.shadow }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "albatross.metadata" (list . (include "albatross.serviceAccount" .) true) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- tpl (toYaml .) $ | nindent 4 }}
  {{- end }}
automountServiceAccountToken: {{ .Values.serviceAccount.automountServiceAccountToken }}
{{- with .Values.serviceAccount.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- if and .Values.rbac.create (not .Values.shadow) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "albatross.metadata" (list . $name false) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [get, list, watch]
  {{- if eq (toString .Values.enableEndpointSlices) "false" }}
  - apiGroups: [""]
    resources: [endpoints]
  {{- else }}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
  {{- end }}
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
  {{- if $selfIssued }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "albatross.webhook" . | quote }}]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if .Values.clusterSecretsPermissions.allowAllSecrets }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "albatross.metadata" (list . $name true) | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Upstream's lease, so that the two never act at once.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [aws-load-balancer-controller-leader]
    verbs: [get, update]
  {{- if $selfIssued }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "albatross.webhook" . | quote }}]
    verbs: [get, list, watch, patch]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "albatross.metadata" (list $ $name (eq $kind "Role")) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "albatross.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
