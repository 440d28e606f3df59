{{- if not .Values.shadow }}
{{- $v := .Values }}
{{- $both := list "CREATE" "UPDATE" }}
{{- /* Finalizers, labels and status can change while the controller is down. */}}
{{- $specChanged := "oldObject == null || object.?spec != oldObject.?spec" }}
{{- $binding := dict "root" . "group" "elbv2.k8s.aws" "version" "v1beta1" "resource" "targetgroupbindings" "failurePolicy" "Fail" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "albatross.metadata" (list . (include "albatross.webhook" .) true) | nindent 2 }}
  {{- with $v.serviceAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "albatross.selectorLabels" . | nindent 4 }}
  ports:
    - name: webhook-server
      port: 443
      targetPort: webhook-server
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "albatross.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- include "albatross.hook" (merge (dict
    "name" "mtargetgroupbinding" "path" "/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding" "operations" $both
    "conditions" (dict "changed" $specChanged)
  ) $binding) | nindent 2 }}

  {{- if ne (toString $v.enablePodReadinessGateInject) "false" }}
  {{- $optedIn := dict "key" "elbv2.k8s.aws/pod-readiness-gate-inject" "operator" "In" "values" (list "enabled") }}
  {{- include "albatross.hook" (dict
    "root" . "name" "mpod" "path" "/mutate-v1-pod"
    "group" "" "version" "v1" "resource" "pods" "operations" (list "CREATE")
    "failurePolicy" $v.podMutatorWebhookConfig.failurePolicy
    "namespaceSelector" (dict "matchExpressions" ($v.webhookNamespaceSelectors | default (list $optedIn)))
    "objectSelector" (include "albatross.notSelf" (list . $v.objectSelector) | fromYaml)
  ) | nindent 2 }}
  {{- end }}

  {{- $pod := dict "root" . "group" "" "version" "v1" "resource" "pods" "operations" (list "CREATE") }}
  {{- $notSelf := include "albatross.notSelf" (list . dict) | fromYaml }}
  {{- $annotated := "'%s' in object.metadata.?annotations.orValue({})" }}

  {{- /* These come before the agent's, which sleeps as long as the other containers do. */}}
  {{- $drain := merge (dict
    "path" "/mutate-v1-pod-drain" "failurePolicy" "Ignore" "timeoutSeconds" 5 "reinvocationPolicy" "IfNeeded"
    "objectSelector" $notSelf
  ) $pod }}
  {{- include "albatross.hook" (merge (dict
    "name" "mpod-drain" "namespaceSelector" (dict "matchLabels" (dict "albatross/drain" "enabled"))
  ) $drain) | nindent 2 }}
  {{- include "albatross.hook" (merge (dict
    "name" "mpod-drain-asked" "conditions" (dict "asks" (printf $annotated "albatross/drain-seconds"))
    "namespaceSelector" (dict "matchExpressions" (list (dict "key" "albatross/drain" "operator" "NotIn" "values" (list "enabled"))))
  ) $drain) | nindent 2 }}

  {{- $quic := dict "key" "elbv2.k8s.aws/quic-server-id-inject" "operator" "In" "values" (list "enabled") }}
  {{- include "albatross.hook" (merge (dict
    "name" "quicid" "path" "/mutate-v1-pod-server-id" "failurePolicy" "Fail"
    "objectSelector" (include "albatross.notSelf" (list . $v.objectSelector) | fromYaml)
    "namespaceSelector" (dict "matchExpressions" ($v.webhookNamespaceSelectors | default (list $quic)))
    "conditions" (dict "asks" (printf $annotated "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers"))
  ) $pod) | nindent 2 }}

  {{- if include "albatross.gate" (list . "ALBTargetControlAgent") }}
  {{- $ofNamespace := "elbv2.k8s.aws/alb-target-control-agent-injection" }}
  {{- $ofPod := "elbv2.k8s.aws/alb-target-control-agent-inject" }}
  {{- $notOptedOut := dict "key" $ofPod "operator" "NotIn" "values" (list "false") }}
  {{- $willing := include "albatross.notSelf" (list . (dict "matchExpressions" (list $notOptedOut))) | fromYaml }}
  {{- include "albatross.hook" (merge (dict
    "name" "alb-target-control.namespace" "path" "/mutate-alb-target-control-namespace-v1-pod" "failurePolicy" "Fail"
    "namespaceSelector" (dict "matchLabels" (dict $ofNamespace "enabled"))
    "objectSelector" $willing
  ) $pod) | nindent 2 }}
  {{- include "albatross.hook" (merge (dict
    "name" "alb-target-control.object" "path" "/mutate-alb-target-control-object-v1-pod" "failurePolicy" "Fail"
    "namespaceSelector" (dict "matchExpressions" (list (dict "key" $ofNamespace "operator" "DoesNotExist")))
    "objectSelector" (include "albatross.notSelf" (list . (dict "matchLabels" (dict $ofPod "true"))) | fromYaml)
  ) $pod) | nindent 2 }}
  {{- /* It only warns of a namespace whose label has another value. */}}
  {{- include "albatross.hook" (merge (dict
    "name" "alb-target-control.other" "path" "/mutate-alb-target-control-namespace-v1-pod" "failurePolicy" "Ignore" "timeoutSeconds" 2
    "namespaceSelector" (dict "matchExpressions" (list (dict "key" $ofNamespace "operator" "Exists") (dict "key" $ofNamespace "operator" "NotIn" "values" (list "enabled"))))
    "objectSelector" $willing
  ) $pod) | nindent 2 }}
  {{- end }}

  {{- if $v.enableServiceMutatorWebhook }}
  {{- $config := $v.serviceMutatorWebhookConfig }}
  {{- include "albatross.hook" (dict
    "root" . "name" "mservice" "path" "/mutate-v1-service"
    "group" "" "version" "v1" "resource" "services" "operations" $config.operations
    "failurePolicy" $config.failurePolicy
    "namespaceSelector" (dict "matchExpressions" $config.namespaceSelectors)
    "objectSelector" $config.objectSelector
    "conditions" (dict
      "load-balancer" "object.spec.type == 'LoadBalancer'"
      "no-class" "!has(object.spec.loadBalancerClass)"
      "new-or-class-dropped" "oldObject == null || has(oldObject.spec.loadBalancerClass)")
  ) | nindent 2 }}

  {{- if has "UPDATE" $config.operations }}
  {{- /* The finalizer may be another controller's, so this one never blocks. */}}
  {{- $held := "'service.k8s.aws/resources' in %s.metadata.?finalizers.orValue([])" }}
  {{- include "albatross.hook" (dict
    "root" . "name" "mservice-finalizer" "path" "/mutate-v1-service"
    "group" "" "version" "v1" "resource" "services" "operations" (list "UPDATE")
    "failurePolicy" "Ignore" "timeoutSeconds" 2
    "namespaceSelector" (dict "matchExpressions" $config.namespaceSelectors)
    "objectSelector" $config.objectSelector
    "conditions" (dict
      "finalizer-dropped-or-type-changed" (printf "%s && (!(%s) || object.spec.type != oldObject.spec.type)" (printf $held "oldObject") (printf $held "object"))
      "changed" "object.spec != oldObject.spec || object.metadata.?annotations != oldObject.metadata.?annotations")
  ) | nindent 2 }}
  {{- end }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "albatross.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- include "albatross.hook" (merge (dict
    "name" "vtargetgroupbinding" "path" "/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding" "operations" $both
    "conditions" (dict "changed" $specChanged)
  ) $binding) | nindent 2 }}

  {{- include "albatross.hook" (dict
    "root" . "name" "vingressclassparams" "path" "/validate-elbv2-k8s-aws-v1beta1-ingressclassparams"
    "group" "elbv2.k8s.aws" "version" "v1beta1" "resource" "ingressclassparams" "operations" $both
    "failurePolicy" "Fail" "clusterScoped" true
    "objectSelector" (include "albatross.notSelf" (list . dict) | fromYaml)
    "conditions" (dict "changed" $specChanged)
  ) | nindent 2 }}

  {{- if include "albatross.gate" (list . "GlobalAcceleratorController") }}
  {{- include "albatross.hook" (dict
    "root" . "name" "vglobalaccelerator" "domain" "aga.k8s.aws" "path" "/validate-aga-k8s-aws-v1beta1-globalaccelerator"
    "group" "aga.k8s.aws" "version" "v1beta1" "resource" "globalaccelerators" "operations" $both
    "failurePolicy" "Fail" "conditions" (dict "changed" $specChanged)
  ) | nindent 2 }}
  {{- end }}

  {{- if not $v.webhookConfig.disableIngressValidation }}
  {{- $config := $v.webhookConfig }}
  {{- $class := $v.ingressClass | default "alb" }}
  {{- $annotation := "object.metadata.?annotations[?'kubernetes.io/ingress.class']" }}
  {{- $ours := printf "%s.orValue(object.?spec.?ingressClassName.orValue('')) in %s" $annotation (prepend ($config.extraIngressClasses | default list) $class | toJson) }}
  {{- $ingress := dict
    "root" . "path" "/validate-networking-v1-ingress"
    "group" "networking.k8s.io" "version" "v1" "resource" "ingresses" "operations" $both
    "namespaceSelector" $config.ingressValidationNamespaceSelector
    "objectSelector" $config.ingressValidationObjectSelector
    "conditions" (dict
      "changed" (printf "%s || object.metadata.?annotations != oldObject.metadata.?annotations" $specChanged)
      "not-being-deleted" "!has(object.metadata.deletionTimestamp)")
  }}
  {{- include "albatross.hook" (merge (dict
    "name" "vingress" "failurePolicy" $config.ingressValdationFailurePolicy "conditions" (dict "ours" $ours)
  ) $ingress) | nindent 2 }}

  {{- /* Only the controller can tell whose any other IngressClass is, so this one never blocks when it is down. */}}
  {{- include "albatross.hook" (merge (dict
    "name" "vingress-other" "failurePolicy" "Ignore" "timeoutSeconds" 2
    "conditions" (dict "not-known-to-be-ours" (printf "!(%s)" $ours) "no-class-annotation" (printf "!%s.hasValue()" $annotation))
  ) $ingress) | nindent 2 }}
  {{- end }}
{{- end }}
