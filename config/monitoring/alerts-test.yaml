# promtool test rules config/monitoring/alerts-test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy controller raises nothing
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="aws-load-balancer-controller-leader",instance="a"}', values: 1x420}
      - {series: 'leader_election_master_status{name="aws-load-balancer-controller-leader",instance="b"}', values: 0x420}
      - {series: 'albatross_object_state{kind="Ingress",object_namespace="a",object_name="b",state="Pending"}', values: _x410 1x10}
      - {series: 'awslbc_controller_reconcile_errors_total{controller="ingress",error_category="x"}', values: 0x400 1x20}
      - {series: 'aws_api_requests_total{error_code=""}', values: 0+100x420}
      - {series: 'aws_api_requests_total{error_code="Throttling"}', values: 0+1x420}
      - {series: 'workqueue_longest_running_processor_seconds{controller="someone-else",instance="c"}', values: 900x420}
      - {series: albatross_webhook_certificate_expiry_timestamp_seconds, values: 9000000x420}
      - {series: 'albatross_certificate_expiry_timestamp_seconds{certificate="imported/a/b"}', values: 9000000x420}
      - {series: albatross_shadow_pending_changes, values: 0x410 1x10}
      - {series: albatross_shadow_refused_objects, values: 0x420}
      - {series: albatross_shadow_unchecked, values: 0x420}
      - {series: albatross_shadow_last_round_timestamp_seconds, values: 0x200 0+60x220}
      - {series: 'albatross_shadow_rounds_total{result="error"}', values: 0x200 0+1x220}
      - {series: 'albatross_quota_used{stack="edge",quota="rules"}', values: 80x420}
      - {series: 'albatross_quota_allowed{stack="edge",quota="rules"}', values: 100x420}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 7h, exp_samples: []}
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="aws-load-balancer-controller-leader"}', values: 0x420}
      - {series: 'albatross_object_state{kind="Ingress",object_namespace="a",object_name="b",state="Pending"}', values: 1x420}
      - {series: 'albatross_object_state{kind="Ingress",object_namespace="a",object_name="b",state="Degraded"}', values: 1x420}
      - {series: 'albatross_object_state{kind="Ingress",object_namespace="a",object_name="b",state="Held"}', values: 1x420}
      - {series: 'albatross_object_state{kind="Ingress",object_namespace="a",object_name="b",state="Refused"}', values: 1x420}
      - {series: 'albatross_object_state{kind="Ingress",object_namespace="a",object_name="b",state="Paused"}', values: 1x420}
      - {series: 'albatross_dead_backends{object_namespace="a",backend="b"}', values: 1x420}
      - {series: 'awslbc_controller_reconcile_errors_total{controller="ingress",error_category="x"}', values: 0+1x420}
      - {series: 'albatross_build_info{instance="a"}', values: 1x420}
      - {series: 'workqueue_longest_running_processor_seconds{controller="ingress",instance="a"}', values: 400x420}
      - {series: 'aws_api_call_permission_errors_total{service="EC2",operation="CreateTags"}', values: 0+1x420}
      - {series: 'aws_api_requests_total{error_code=""}', values: 0+10x420}
      - {series: 'aws_api_requests_total{error_code="RequestLimitExceeded"}', values: 0+1x420}
      - {series: 'albatross_drift_repairs_total{kind="targets"}', values: 0+1x420}
      - {series: 'albatross_orphans{kind="target_group"}', values: 1x420}
      - {series: 'albatross_quota_used{stack="edge",quota="rules"}', values: 81x420}
      - {series: 'albatross_quota_allowed{stack="edge",quota="rules"}', values: 100x420}
      - {series: 'albatross_namespace_quota_used{group="edge",stack="edge",object_namespace="a",quota="rules"}', values: 5x420}
      - {series: 'albatross_namespace_quota_used{group="edge",stack="edge@2",object_namespace="a",quota="rules"}', values: 4x420}
      - {series: 'albatross_namespace_quota_allowed{group="edge",object_namespace="a",quota="rules"}', values: 10x420}
      - {series: albatross_webhook_certificate_expiry_timestamp_seconds, values: 90000x420}
      - {series: 'albatross_certificate_expiry_timestamp_seconds{certificate="imported/a/b"}', values: 90000x420}
      - {series: albatross_shadow_pending_changes, values: 0x420}
      - {series: albatross_shadow_refused_objects, values: 0x420}
      - {series: albatross_shadow_unchecked, values: 1x420}
      - {series: albatross_shadow_last_round_timestamp_seconds, values: 0x420}
      - {series: 'albatross_shadow_rounds_total{result="error"}', values: 0+1x420}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 7h
        exp_samples: [{labels: "{}", value: 19}]
    alert_rule_test:
      - alertname: AlbatrossRefusesObjects
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Ingress, object_namespace: a, object_name: b}
            exp_annotations:
              summary: Ingress a/b is refused, and its edits are not live.
              description: Its state and its Warning event name the field and the fix.
