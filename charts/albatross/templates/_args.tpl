{{/* A value as its flag takes it. Empty if it is unset. */}}
{{- define "albatross.flagValue" -}}
{{- if kindIs "map" . }}
  {{- $pairs := list }}
  {{- range $key, $value := . }}
    {{- $pairs = append $pairs (printf "%s=%s" $key (include "albatross.flagValue" $value)) }}
  {{- end }}
  {{- include "albatross.flagValue" $pairs }}
{{- else if kindIs "slice" . }}
  {{- $fields := list }}
  {{- range . }}
    {{- $text := toString . }}
    {{- $fields = append $fields (ternary (printf `"%s"` (replace `"` `""` $text)) $text (regexMatch `[,"]` $text)) }}
  {{- end }}
  {{- join "," $fields }}
{{- else if kindIs "float64" . }}
  {{- toJson . }}
{{- else if not (kindIs "invalid" .) }}
  {{- . }}
{{- end }}
{{- end }}

{{/* Takes the root and a feature gate that is off by default. Empty unless it is on. */}}
{{- define "albatross.gate" -}}
{{- $root := index . 0 }}
{{- $gates := dig "controllerConfig" "featureGates" dict $root.Values.AsMap | default dict }}
{{- $byArgument := regexMatch (printf "(?i)%s=(true|t|1)\\b" (index . 1)) (join " " ($root.Values.extraArgs | default list)) }}
{{- if or $byArgument (has (get $gates (index . 1) | toString | lower) (list "true" "t" "1")) }}on{{ end }}
{{- end }}

{{- define "albatross.args" -}}
{{- $v := .Values }}
{{- $flags := dict
  "alb-gateway-max-concurrent-reconciles" $v.albGatewayMaxConcurrentReconciles
  "allow-replacement" $v.allowReplacement
  "allowed-certificate-authority-arns" ($v.certDiscovery).allowedCertificateAuthorityARNs
  "aws-api-endpoints" $v.awsApiEndpoints
  "aws-api-throttle" (join "," $v.awsApiThrottle)
  "aws-max-retries" $v.awsMaxRetries
  "aws-read-lag" $v.awsReadLag
  "aws-region" (tpl ($v.region | default "") .)
  "aws-vpc-id" (tpl ($v.vpcId | default "") .)
  "aws-vpc-tags" $v.vpcTags
  "backend-security-group" $v.backendSecurityGroup
  "certificate-discovery" ($v.certDiscovery).mode
  "certificate-discovery-tags" ($v.certDiscovery).tags
  "cluster-name" (tpl ($v.clusterName | default "") . | required "clusterName is required: set it to the cluster's name")
  "default-load-balancer-scheme" $v.defaultLoadBalancerScheme
  "default-pca-arn" ($v.certManagement).defaultPCAARN
  "default-ssl-policy" $v.defaultSSLPolicy
  "default-tags" $v.defaultTags
  "default-target-type" $v.defaultTargetType
  "delete-orphans" $v.deleteOrphans
  "disable-ingress-class-annotation" $v.disableIngressClassAnnotation
  "disable-ingress-group-name-annotation" $v.disableIngressGroupNameAnnotation
  "disable-restricted-sg-rules" $v.disableRestrictedSecurityGroupRules
  "drift-scan-interval" $v.driftScanInterval
  "enable-backend-security-group" $v.enableBackendSecurityGroup
  "enable-endpoint-slices" $v.enableEndpointSlices
  "enable-manage-backend-security-group-rules" $v.enableManageBackendSecurityGroupRules
  "enable-pod-readiness-gate-inject" $v.enablePodReadinessGateInject
  "enable-shield" $v.enableShield
  "enable-waf" $v.enableWaf
  "enable-wafv2" $v.enableWafv2
  "enforce-class-policy" $v.enforceClassPolicy
  "external-managed-tags" $v.externalManagedTags
  "feature-gates" ($v.controllerConfig).featureGates
  "globalaccelerator-max-concurrent-reconciles" $v.globalAcceleratorMaxConcurrentReconciles
  "import-tls-secrets" $v.importTLSSecrets
  "ingress-class" $v.ingressClass
  "ingress-max-concurrent-reconciles" $v.ingressMaxConcurrentReconciles
  "load-balancer-class" $v.loadBalancerClass
  "log-level" $v.logLevel
  "max-targets-per-target-group" $v.maxTargetsPerTargetGroup
  "metrics-bind-addr" $v.metricsBindAddr
  "nlb-gateway-max-concurrent-reconciles" $v.nlbGatewayMaxConcurrentReconciles
  "node-removal-taints" $v.nodeRemovalTaints
  "orphan-grace-period" $v.orphanGracePeriod
  "required-secrets-label" $v.requiredSecretsLabel
  "self-issued-webhook-cert" (ternary (include "albatross.webhook" .) "" (eq (include "albatross.issuer" .) "self"))
  "self-issued-webhook-cert-lifetime" $v.selfIssuedWebhookCertLifetime
  "service-max-concurrent-reconciles" $v.serviceMaxConcurrentReconciles
  "service-target-eni-security-group-tags" $v.serviceTargetENISGTags
  "shadow" ($v.shadow | default "")
  "strict-ingress-validation" $v.strictIngressValidation
  "targetgroupbinding-max-concurrent-reconciles" $v.targetgroupbindingMaxConcurrentReconciles
  "tolerate-non-existent-backend-action" $v.tolerateNonExistentBackendAction
  "tolerate-non-existent-backend-service" $v.tolerateNonExistentBackendService
  "watch-namespace" $v.watchNamespace
  "webhook-bind-port" $v.webhookBindPort
}}
{{- /* Passed on so that the controller logs that they have no effect. */}}
{{- $unused := dict
  "allow-unsupported" $v.allowUnsupported
  "globalaccelerator-max-exponential-backoff-delay" $v.globalAcceleratorMaxExponentialBackoffDelay
  "lb-stabilization-monitor-interval" $v.lbStabilizationMonitorInterval
  "sync-period" $v.syncPeriod
  "targetgroupbinding-max-exponential-backoff-delay" $v.targetgroupbindingMaxExponentialBackoffDelay
  "targetgroupbinding-requeue-duration" $v.targetgroupbindingRequeueDuration
}}
{{- $args := list }}
{{- range list $flags $unused }}
  {{- range $flag, $value := . }}
    {{- with include "albatross.flagValue" $value }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end }}
  {{- end }}
{{- end }}
{{- concat $args ($v.extraArgs | default list) | toYaml }}
{{- end }}
