# Prometheus rules. The chart's value prometheusRule.enabled installs them for the Prometheus Operator.
groups:
  - name: albatross
    rules:
      - alert: AlbatrossHasNoLeader
        expr: absent(leader_election_master_status{name="aws-load-balancer-controller-leader"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is reconciling, so targets no longer follow Pods.
          description: Read /readyz on port 61779 of a replica, which says what it is waiting for.
      - alert: AlbatrossRefusesObjects
        expr: max by (kind, object_namespace, object_name, reason) (albatross_object_state{state="Refused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} is refused, and its edits are not live."
          description: Its state and its Warning event name the field and the fix.
      - alert: AlbatrossHoldsStacks
        expr: max by (kind, object_namespace, object_name, reason) (albatross_object_state{state="Held"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} is held: {{ $labels.reason }}."
          description: Its state says what it waits for, such as consent, or deletion protection to be turned off.
      - alert: AlbatrossObjectIsDegraded
        expr: max by (kind, object_namespace, object_name, reason) (albatross_object_state{state="Degraded"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} is degraded: {{ $labels.reason }}."
          description: Its state names the backend or the certificate, the cause and the fix.
      - alert: AlbatrossObjectStaysPending
        expr: max by (kind, object_namespace, object_name, reason) (albatross_object_state{state="Pending"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} has been pending for an hour."
          description: Its state says what it waits for.
      - alert: AlbatrossObjectStaysPaused
        expr: max by (kind, object_namespace, object_name, reason) (albatross_object_state{state="Paused"}) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object_name }} is paused, so no edit reaches it."
          description: Its state names the object that has albatross/paused.
      - alert: AlbatrossBackendIsDead
        expr: max by (object_namespace, backend, reason) (albatross_dead_backends) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Service {{ $labels.object_namespace }}/{{ $labels.backend }} has no working target."
          description: The Ready condition of its TargetGroupBinding names the cause and the fix.
      - alert: AlbatrossReconcilesFail
        expr: sum by (controller, error_category) (rate(awslbc_controller_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} reconciles keep failing with {{ $labels.error_category }}."
          description: Search the leader's log for "Reconciler error".
      - alert: AlbatrossWorkerIsStuck
        expr: max by (controller) (workqueue_longest_running_processor_seconds and on (instance) albatross_build_info) > 300
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.controller }} reconcile has run for over five minutes."
          description: At ten minutes the liveness probe restarts the replica.
      - alert: AlbatrossIsDeniedByAws
        expr: sum by (service, operation) (rate(aws_api_call_permission_errors_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS keeps denying {{ $labels.operation }}."
          description: The event on the object names the action, the resource and the tags that were sent.
      - alert: AlbatrossIsThrottledByAws
        expr: >-
          sum(rate(aws_api_requests_total{error_code=~"Throttling.*|RequestLimitExceeded"}[10m]))
          / sum(rate(aws_api_requests_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: AWS throttles over 5% of requests.
          description: Something else in the account is using its limits, or --aws-api-throttle is set too high.
      - alert: AlbatrossKeepsRepairingDrift
        expr: sum by (kind) (increase(albatross_drift_repairs_total[1h])) > 5
        labels: {severity: info}
        annotations:
          summary: "Something else keeps changing {{ $labels.kind }} in AWS."
          description: CloudTrail shows who. For tags, see --external-managed-tags.
      - alert: AlbatrossFindsOrphans
        expr: max by (kind) (albatross_orphans) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} AWS resources of kind {{ $labels.kind }} have no owner."
          description: albatross gc lists them, and deletes them with --delete.
      - alert: AlbatrossNearsQuota
        expr: max by (stack, quota) (albatross_quota_used / albatross_quota_allowed) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stack }} uses over 80% of its {{ $labels.quota }}."
          description: albatross doctor says who uses them, and what to raise or move.
      - alert: AlbatrossNamespaceNearsLimit
        expr: >-
          sum by (group, object_namespace, quota) (max by (group, stack, object_namespace, quota) (albatross_namespace_quota_used))
          / max by (group, object_namespace, quota) (albatross_namespace_quota_allowed) > 0.8
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Namespace {{ $labels.object_namespace }} uses over 80% of its rules in group {{ $labels.group }}."
          description: Have it use fewer, or raise albatross/namespace-rule-limit on the class.
      - alert: AlbatrossCertificateIsExpiring
        expr: min(albatross_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook certificate expires within a week.
          description: Search the log for "cannot update the webhook certificate", or check whatever issues it.
      - alert: AlbatrossServedCertificateIsExpiring
        expr: min by (certificate) (albatross_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.certificate }} expires within a week, and a load balancer serves it."
          description: Look for CertificateNotRenewed events, and check whatever renews its Secret.
      - alert: AlbatrossShadowDisagrees
        expr: albatross_shadow_pending_changes + albatross_shadow_refused_objects + albatross_shadow_unchecked > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The shadow would change or refuse something, or cannot check it.
          description: Search its log for "would change", "would refuse" and "cannot check".
      - alert: AlbatrossShadowDoesNotPlan
        expr: >-
          changes(albatross_shadow_last_round_timestamp_seconds[1h]) == 0
          and on (instance) increase(albatross_shadow_rounds_total{result="error"}[1h]) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The shadow's plans keep failing, so its counts are out of date.
          description: Search its log for "cannot plan".
