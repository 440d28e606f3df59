{{- if .Values.serviceMonitor.enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- $port := include "albatross.metricsPort" . }}
{{- if eq $port "0" }}{{ fail "serviceMonitor.enabled needs metrics, which metricsBindAddr turns off" }}{{ end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "albatross.metadata" (list . (include "albatross.fullname" .) true) | nindent 2 }}
  {{- with .Values.serviceAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "albatross.selectorLabels" . | nindent 4 }}
  # An unready replica is the one whose metrics are wanted most.
  publishNotReadyAddresses: true
  ports:
    - name: metrics-server
      port: {{ $port }}
      targetPort: metrics-server
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "albatross.fullname" . | quote }}
  namespace: {{ $monitor.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (deepCopy ($monitor.additionalLabels | default dict)) (include "albatross.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/instance
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "albatross.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics-server
      path: /metrics
      {{- include "albatross.ifSet" (pick $monitor "interval" "scrapeTimeout" "relabelings" "metricRelabelings") | nindent 6 }}
{{- end }}
