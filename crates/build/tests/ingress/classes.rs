//! Whether an Ingress is ours, and which group it is in.

use std::sync::Arc;

use albatross_build::ingress::{CLASS_ANNOTATION, Class, GROUP_NAME_ANNOTATION, references};
use kube::ResourceExt;
use serde_json::json;

use crate::scene::*;

/// The stack, `not ours`, or the problem.
fn verdict(scene: &Scene) -> String {
    match scene.classify("a") {
        Class::Ours(membership) => membership.stack.to_string(),
        Class::NotOurs => "not ours".to_owned(),
        Class::Undecidable(problem) => problem.to_string(),
    }
}

fn add_default_class(scene: &mut Scene, name: &str, controller: &str) {
    let annotations = json!({"ingressclass.kubernetes.io/is-default-class": "true"});
    let class =
        json!({"metadata": {"name": name, "annotations": annotations}, "spec": {"controller": controller}});
    scene.objects.ingress_classes.insert(name.to_owned(), Arc::new(serde_json::from_value(class).unwrap()));
}

#[test]
fn the_class_annotation_decides_alone() {
    let mut scene = Scene::new();
    scene.class("alb", Some(json!({"group": {"name": "by-class"}})));
    assert_eq!(verdict(scene.ingress("a", &[])), "by-class");
    assert_eq!(verdict(scene.ingress("a", &[(CLASS_ANNOTATION, "nginx")])), "not ours");
    assert_eq!(verdict(scene.ingress("a", &[(CLASS_ANNOTATION, "alb")])), "edge");
    scene.build().assert_warned("a", "spec.ingressClassName");
    scene.settings.ingress_class = String::new();
    assert_eq!(verdict(&scene), "edge");
    scene.ingresses.get_mut("a").unwrap().annotations_mut().remove(GROUP_NAME_ANNOTATION);
    assert_eq!(verdict(&scene), "shop/a");
}

#[test]
fn an_ingress_without_a_class_follows_the_default_one() {
    let mut scene = Scene::new();
    scene.specified("a", &[], json!({"ingressClassName": null})).ingress("b", &[]);
    assert_eq!(verdict(&scene), "not ours");
    scene.settings.ingress_class = String::new();
    assert_eq!(verdict(&scene), "edge");
    add_default_class(&mut scene, "nginx", "k8s.io/ingress-nginx");
    assert_eq!(verdict(&scene), "not ours");
    add_default_class(&mut scene, "main", "ingress.k8s.aws/alb");
    assert!(verdict(&scene).contains("several are the default: main, nginx"));
    assert!(matches!(scene.classify("b"), Class::Ours(_)), "only the classless Ingress is in doubt");
    scene.objects.ingress_classes.remove("nginx");
    assert_eq!(verdict(&scene), "edge");
}

#[test]
fn a_typo_is_undecidable_rather_than_a_departure() {
    for name in ["", "Edge", "edge-", "a_b", &"x".repeat(64)] {
        assert!(verdict(&Scene::with(&[("group.name", name)])).contains("not a valid group name"), "{name}");
    }
    assert!(verdict(&Scene::with(&[("group.order", "1001")])).contains("from -1000 to 1000"));
    assert!(verdict(&Scene::with(&[("group.order", "first")])).contains("group.order = 'first'"));
    assert!(
        verdict(Scene::new().specified("a", &[], json!({"ingressClassName": "abl"})))
            .contains("no such IngressClass")
    );
    let mut scene = Scene::with(&[]);
    scene.class("alb", Some(json!({}))).objects.class_params.clear();
    assert!(verdict(&scene).contains("IngressClassParams alb, which do not exist"));
}

#[test]
fn params_admit_only_the_namespaces_that_they_select() {
    let mut scene = Scene::with(&[]);
    assert_eq!(verdict(scene.class("alb", Some(json!({"namespaceSelector": {}})))), "edge");
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": ["web"]}]});
    scene.class("alb", Some(json!({"namespaceSelector": selector})));
    scene.objects.namespace_labels.insert("shop".to_owned(), [].into());
    assert!(verdict(&scene).contains("does not select the namespace shop"));
    scene.objects.namespace_labels.insert("shop".to_owned(), [("tier".to_owned(), "web".to_owned())].into());
    assert_eq!(verdict(&scene), "edge");
}

#[test]
fn references_name_every_service_and_secret_whether_or_not_it_exists() {
    let split = r#"{"type":"forward","forwardConfig":{"targetGroups":[{"ServiceName":"api"},{"serviceName":"gone"}]}}"#;
    let other = OIDC.1.replace("login", "other");
    let mut scene = Scene::new();
    let spec = json!({"defaultBackend": backend("web"), "rules": [rule("", &["Exact / @split"])]});
    scene.service("api", &[(OIDC.0, &other)]).specified("a", &[("actions.split", split), OIDC], spec);
    let found = references(&scene.ingresses["a"], &scene.objects);
    assert_eq!(found.services, ["api", "gone", "web"].map(name).into());
    assert_eq!(found.secrets, ["login", "other"].map(name).into());
}
