use k8s_openapi::api::core::v1::Service;

use super::super::succession::{Life, former_backend};
use super::*;

fn of_pods(scene: &Scene, extra: Value) -> Endpoints {
    Endpoints::of_pods(&spec(extra), &port(json!({})), scene, true)
}

fn one_pod(conditions: Value, containers_ready: &str, node_ready: &str) -> Scene {
    Scene {
        slices: vec![slice(json!([member("p", "10.0.0.1", conditions)]), json!({}))],
        pods: vec![pod("p", status("ContainersReady", containers_ready))],
        nodes: vec![node("a", status("Ready", node_ready))],
        service: None,
    }
}

#[test]
fn a_pod_is_a_target_by_its_endpoint_its_containers_and_its_node() {
    let (unready, terminating) = (json!({"ready": false}), json!({"ready": false, "terminating": true}));
    for (conditions, containers, node, when_strict, when_failing_open) in [
        (json!({}), "False", "False", 1, 1),
        (json!({"ready": true}), "False", "False", 1, 1),
        (unready.clone(), "False", "True", 0, 0),
        (unready.clone(), "True", "True", 1, 1),
        (terminating.clone(), "True", "True", 0, 0),
        (json!({"ready": true, "terminating": true}), "True", "True", 0, 0),
        (unready.clone(), "True", "Unknown", 0, 1),
        (terminating, "True", "Unknown", 0, 1),
        (unready, "True", "False", 0, 0),
    ] {
        let scene = one_pod(conditions.clone(), containers, node);
        let chosen = |open| Endpoints::of_pods(&spec(json!({})), &port(json!({})), &scene, open).chosen.len();
        assert_eq!(
            [chosen(false), chosen(true)],
            [when_strict, when_failing_open],
            "{conditions} {containers} {node}"
        );
    }
}

#[test]
fn pods_of_a_silent_node_are_used_only_when_there_are_no_others() {
    let mut scene = one_pod(json!({"ready": false}), "True", "Unknown");
    scene.slices.push(slice(json!([member("q", "10.0.0.2", json!({}))]), json!({})));
    scene.pods.push(pod("q", json!({})));
    assert_eq!(shown(&of_pods(&scene, json!({})).targets()), ["10.0.0.2:8080"]);
}

#[test]
fn the_last_pods_stay_registered_while_they_serve() {
    let leaving = |serving| json!({"ready": false, "terminating": true, "serving": serving});
    let spared = |scene: &Scene, spec| of_pods(scene, spec).spares(&target("10.0.0.1:8080"));
    let mut scene = one_pod(leaving(true), "True", "True");
    assert!(spared(&scene, json!({})));
    assert!(!spared(&scene, json!({"multiClusterTargetGroup": true})));
    assert!(!spared(&one_pod(leaving(false), "False", "True"), json!({})));

    scene.slices.push(slice(json!([member("q", "10.0.0.2", json!({}))]), json!({})));
    scene.pods.push(pod("q", json!({})));
    assert!(!spared(&scene, json!({})));
}

#[test]
fn a_pod_that_only_its_slice_shows_as_terminating_still_answers() {
    for (serving, containers, has_selector, life) in [
        (true, "True", false, Life::Leaving),
        (true, "False", true, Life::Leaving),
        (false, "True", true, Life::Leaving),
        (false, "True", false, Life::Gone),
        (false, "False", true, Life::Gone),
    ] {
        let conditions = json!({"ready": false, "serving": serving, "terminating": true});
        let mut scene = one_pod(conditions, containers, "True");
        scene.service = has_selector.then(|| decode(json!({"selector": {"app": "web"}})));
        let found = Life::of(&of_pods(&scene, json!({})).others[0].backend, true, &scene);
        assert_eq!(found, life, "{serving} {containers} {has_selector}");
    }
}

#[test]
fn a_new_pod_of_the_same_name_does_not_keep_the_old_ones_address() {
    let scene = one_pod(json!({"ready": false, "serving": true, "terminating": true}), "True", "True");
    let listed = of_pods(&scene, json!({})).others[0].backend.clone();
    for (uid, life) in [("p", Life::Leaving), ("earlier", Life::Gone)] {
        let known = Backend::Pod(pod("p", json!({"metadata": {"uid": uid}})).into());
        assert_eq!(Life::of(former_backend(Some(&listed), Some(&known)).unwrap(), true, &scene), life);
    }
}

#[test]
fn slices_are_matched_by_family_and_port_name_and_only_pods_count() {
    let ports = |number| json!({"ports": [{"name": "http", "port": number}, {"name": "admin", "port": 9}]});
    let not_a_pod = json!({"addresses": ["10.0.0.9"]});
    let scene = Scene {
        slices: vec![
            slice(json!([member("p", "10.0.0.1", json!({})), not_a_pod]), ports(8080)),
            slice(
                json!([member("q", "10.0.0.2", json!({})), member("unknown", "10.0.0.3", json!({}))]),
                ports(9090),
            ),
            slice(
                json!([member("p", "2600::1", json!({}))]),
                merged(ports(8080), json!({"addressType": "IPv6"})),
            ),
            slice(Value::Null, json!({"ports": null})),
        ],
        pods: vec![pod("p", json!({})), pod("q", json!({}))],
        ..Scene::default()
    };
    let targets = |extra| {
        shown(&Endpoints::of_pods(&spec(extra), &port(json!({"name": "http"})), &scene, true).targets())
    };
    assert_eq!(targets(json!({})), ["10.0.0.1:8080", "10.0.0.2:9090"]);
    assert_eq!(targets(json!({"ipAddressType": "ipv6"})), ["2600::1:8080"]);
}

#[test]
fn a_quic_target_carries_the_id_of_the_container_with_its_port() {
    let container =
        |id, port| json!({"env": [{"name": "QUIC_ID", "value": id}], "ports": [{"containerPort": port}]});
    let quic = json!({
        "metadata": {"annotations": {"service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers": "a,b"}},
        "spec": {"containers": [container("AAAAAAAAAAE=", 1), container("AQIDBAUGBwg=", 8080)]},
    });
    let members = json!([member("p", "10.0.0.1", json!({})), member("q", "10.0.0.2", json!({}))]);
    let pods = vec![pod("p", quic), pod("q", json!({}))];
    assert_eq!(pods[0].quic_id(2).as_deref(), Some("0x0000000000000001"));
    let scene = Scene { slices: vec![slice(members, json!({}))], pods, ..Scene::default() };

    let endpoints = of_pods(&scene, json!({"targetGroupProtocol": "TCP_QUIC"}));
    assert_eq!(shown(&endpoints.targets()), ["10.0.0.1:8080:0x0102030405060708"]);
    assert!(endpoints.skipped[0].starts_with(r#"Pod "q" has no QUIC server ID"#));
    assert_eq!(shown(&of_pods(&scene, json!({})).targets()), ["10.0.0.1:8080", "10.0.0.2:8080"]);
}

#[test]
fn nodes_are_left_out_by_label_taint_and_health_and_one_bad_node_harms_no_other() {
    let label = |key: &str, value| json!({"metadata": {"labels": {key: value}}});
    let taint = |key, effect| json!({"spec": {"taints": [{"key": key, "effect": effect}]}});
    let nodes = vec![
        node("cordoned", json!({"spec": {"unschedulable": true}})),
        node("control", label("node-role.kubernetes.io/control-plane", "")),
        node("mild", taint("karpenter.sh/disrupted", "PreferNoSchedule")),
        node("master", label("node-role.kubernetes.io/master", "")),
        node("excluded", label("node.kubernetes.io/exclude-from-external-load-balancers", "false")),
        node("alpha", label("alpha.service-controller.kubernetes.io/exclude-balancer", "")),
        node("fargate", label("eks.amazonaws.com/compute-type", "fargate")),
        node("hybrid", label("eks.amazonaws.com/compute-type", "hybrid")),
        node("scaled", taint("ToBeDeletedByClusterAutoscaler", "NoExecute")),
        node("disrupted", taint("karpenter.sh/disrupted", "NoSchedule")),
        node("down", status("Ready", "False")),
        node("silent", status("Ready", "Unknown")),
        node("foreign", json!({"spec": {"providerID": "kind://docker/kind"}})),
    ];
    let scene = Scene { nodes, ..Scene::default() };
    let endpoints = Endpoints::of_nodes(&spec(json!({})), &port(json!({})), &scene, true).unwrap();
    assert_eq!(shown(&endpoints.targets()), ["i-control:30080", "i-cordoned:30080", "i-mild:30080"]);
    assert_eq!(endpoints.skipped.len(), 1);
    assert!(endpoints.skipped[0].starts_with(r#"Node "foreign""#));
}

#[test]
fn a_marked_node_that_is_the_last_fails_open_but_gets_past_no_administrators_label() {
    let marked = |mut extra: Value| {
        extra["spec"] =
            json!({"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]});
        extra
    };
    let labelled = |value| json!({"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": value}}});
    let silent = || status("Ready", "Unknown");
    for (nodes, wanted) in [
        (vec![node("a", marked(silent()))], vec!["i-a:30080"]),
        (vec![node("a", marked(silent())), node("b", silent())], vec!["i-b:30080"]),
        (vec![node("a", marked(labelled("karpenter")))], vec!["i-a:30080"]),
        (vec![node("a", marked(labelled("true")))], vec![]),
    ] {
        let scene = Scene { nodes, ..Scene::default() };
        let endpoints = Endpoints::of_nodes(&spec(json!({})), &port(json!({})), &scene, true).unwrap();
        assert_eq!(shown(&endpoints.targets()), wanted);
    }
}

#[test]
fn slices_are_behind_while_they_lack_the_target_port_of_a_service_with_a_selector() {
    let mut scene = one_pod(json!({}), "True", "True");
    let is_behind = |scene: &Scene, target_port: Value| {
        Endpoints::of_pods(&spec(json!({})), &port(json!({"targetPort": target_port})), scene, true).is_behind
    };
    assert!(!is_behind(&scene, json!(9090)));
    scene.service = Some(decode(json!({"selector": {"app": "web"}})));
    assert_eq!(
        [json!(8080), json!(9090), json!("http")].map(|it| is_behind(&scene, it)),
        [false, true, true]
    );
}

#[test]
fn a_pod_matches_a_selector_only_with_all_of_its_labels() {
    let pod = pod("p", json!({"metadata": {"labels": {"app": "web", "colour": "blue"}}}));
    let selectors = [json!({"app": "web"}), json!({"app": "web", "colour": "green"}), json!({"app": "blue"})];
    assert_eq!(selectors.map(|selector| pod.matches(&decode(selector))), [true, false, false]);
}

#[test]
fn instance_bindings_say_what_they_lack() {
    let error = |extra, port| Endpoints::of_nodes(&spec(extra), &port, &Scene::default(), true).unwrap_err();
    assert_eq!(error(json!({}), port(json!({"nodePort": null}))), BackendError::NoNodePort("web".into()));
    let selector = json!({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}});
    assert!(matches!(error(selector, port(json!({}))), BackendError::NodeSelector(_)));

    let service: Service = decode(json!({"spec": {"ports": [{"name": "http", "port": 80}]}}));
    let find =
        |port: Value| service_port(&spec(json!({"serviceRef": {"port": port}})), Some(&service)).is_ok();
    assert_eq!([json!(80), json!("http"), json!("80"), json!(81)].map(find), [true, true, false, false]);
}

#[test]
fn checkpoints_hash_endpoints_as_upstream_does() {
    let of = |scene| checkpoint::of(&spec(json!({})), &of_pods(&scene, json!({})).chosen);
    assert!(of(Scene::default()).starts_with("47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU/"));
    assert!(
        of(one_pod(json!({}), "True", "True")).starts_with("xxRsqRyMYEMm1VFXPc449S09Z9Y3B04FP-8m-Vcm9kM/")
    );
}

#[test]
fn a_spec_is_hashed_in_the_form_that_go_writes() {
    let full = concat!(
        r#"{"targetGroupARN":"arn","targetGroupName":"n","multiClusterTargetGroup":true,"targetType":"instance","#,
        r#""targetGroupProtocol":"TCP_UDP","serviceRef":{"name":"web","port":"http"},"networking":{"ingress":[{"from":"#,
        r#"[{"ipBlock":{"cidr":"10.0.0.0/8"}},{"securityGroup":{"groupID":"sg-1"}}],"ports":[{"protocol":"UDP","port":1}]},"#,
        r#"{"from":[],"ports":[]}]},"nodeSelector":{"matchLabels":{"a":"1","b":"2"},"matchExpressions":[{"key":"c","#,
        r#""operator":"In","values":["3"]}]},"ipAddressType":"ipv6","vpcID":"vpc-1","iamRoleArnToAssume":"role","#,
        r#""assumeRoleExternalId":"\u003c\u0026\u003e"}"#
    );
    assert_eq!(checkpoint::go_json(&serde_json::from_str(full).unwrap()), full);

    let hollow = json!({"vpcID": "", "networking": {"ingress": []}, "nodeSelector": {"matchLabels": {}, "matchExpressions": []}});
    assert_eq!(
        checkpoint::go_json(&spec(hollow)),
        r#"{"targetGroupARN":"arn","serviceRef":{"name":"web","port":80},"networking":{},"nodeSelector":{}}"#
    );
}
