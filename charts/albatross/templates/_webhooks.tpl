{{/*
One webhook. Takes: root, name, path, group, version, resource, operations, failurePolicy; and optionally
conditions (CEL, by name), namespaceSelector, objectSelector, timeoutSeconds, reinvocationPolicy, domain and
clusterScoped.
*/}}
{{- define "albatross.hook" -}}
{{- $root := .root }}
{{- $user := printf "system:serviceaccount:%s:%s" $root.Release.Namespace (include "albatross.serviceAccount" $root) }}
{{- $conditions := dict "not-the-controller" (printf "request.userInfo.username != %s" (toJson $user)) }}
{{- if and $root.Values.watchNamespace (not .clusterScoped) }}
  {{- $_ := set $conditions "watched" (printf "request.namespace == %s" (toJson $root.Values.watchNamespace)) }}
{{- end -}}
- name: {{ .name }}.{{ .domain | default "elbv2.k8s.aws" }}
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .failurePolicy }}
  timeoutSeconds: {{ .timeoutSeconds | default 10 }}
  {{- with .reinvocationPolicy }}
  reinvocationPolicy: {{ . }}
  {{- end }}
  clientConfig:
    service:
      name: {{ include "albatross.webhook" $root | quote }}
      namespace: {{ $root.Release.Namespace | quote }}
      path: {{ .path }}
    {{- if eq (include "albatross.issuer" $root) "given" }}
    caBundle: {{ $root.Values.webhookTLS.caCert | b64enc }}
    {{- end }}
  rules:
    - apiGroups: [{{ .group | quote }}]
      apiVersions: [{{ .version }}]
      resources: [{{ .resource }}]
      operations: {{ toJson .operations }}
  {{- range $field := list "namespaceSelector" "objectSelector" }}
  {{- with include "albatross.ifSet" (get $ $field | default dict) }}
  {{ $field }}: {{- . | nindent 4 }}
  {{- end }}
  {{- end }}
  matchConditions:
    {{- range $name, $expression := merge $conditions (.conditions | default dict) }}
    - name: {{ $name }}
      expression: >-
        {{ $expression }}
    {{- end }}
{{- end }}

{{/* Takes the root and a label selector. Narrows it to what is not part of this chart, so that the chart can always be applied. */}}
{{- define "albatross.notSelf" -}}
{{- $selector := index . 1 | default dict }}
{{- $notSelf := dict "key" "app.kubernetes.io/name" "operator" "NotIn" "values" (list (include "albatross.name" (index . 0))) }}
{{- dict "matchLabels" $selector.matchLabels "matchExpressions" (prepend ($selector.matchExpressions | default list) $notSelf) | toYaml }}
{{- end }}

{{- define "albatross.configurationMetadata" -}}
{{ include "albatross.metadata" (list . (include "albatross.webhook" .) false) }}
{{- if .Values.enableCertManager }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "albatross.webhook" . }}
{{- end }}
{{- end }}
