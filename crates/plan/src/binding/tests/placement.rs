use std::collections::BTreeMap;

use albatross_model::Tags;

use super::*;

fn locators(pod_extra: Value, node_labels: Value) -> Option<Vec<Locator>> {
    let pod = pod("p", merged(json!({"status": {"podIP": "10.0.0.1"}}), pod_extra));
    let addresses = json!([{"type": "InternalIP", "address": "10.0.9.9"}]);
    let node = node("a", json!({"metadata": {"labels": node_labels}, "status": {"addresses": addresses}}));
    let endpoint = Endpoint { target: target("10.0.0.1:80"), backend: Backend::Pod(pod.into()) };
    Placement::of(&endpoint, Some(&node)).map(|placement| placement.locators)
}

#[test]
fn a_pod_is_looked_for_where_its_kind_of_node_attaches_it() {
    let address = |ip: &str| Locator::Address { ip: ip.parse().unwrap(), pod_uid: "p".into() };
    let on_node = Locator::Instance("i-a".into());
    let branch = |text: &str| json!({"metadata": {"annotations": {"vpc.amazonaws.com/pod-eni": text}}});
    let two = r#"[{"eniId":"eni-0","privateIp":"10.0.0.2"},{"eniId":"eni-1","privateIp":"10.0.0.1","ipv6Addr":""}]"#;
    let eks = |kind| json!({"eks.amazonaws.com/compute-type": kind});

    assert_eq!(
        locators(branch(two), json!({})),
        Some(vec![Locator::Interface("eni-1".into()), on_node.clone()])
    );
    assert_eq!(locators(branch("not JSON"), json!({})), Some(vec![on_node]));
    assert_eq!(locators(json!({}), eks("fargate")), Some(vec![address("10.0.0.1")]));
    assert_eq!(locators(json!({}), eks("hybrid")), None);
    let hyperpod = json!({"sagemaker.amazonaws.com/compute-type": "hyperpod"});
    assert_eq!(locators(json!({}), hyperpod), Some(vec![address("10.0.0.1"), address("10.0.9.9")]));
}

#[test]
fn a_pod_is_behind_the_interface_with_its_prefix_and_a_node_behind_its_first() {
    let interface = |id: &str, primary, block: &str| Interface {
        id: id.into(),
        primary,
        addresses: vec![block.parse().unwrap()],
        groups: Vec::new(),
    };
    let interfaces = [interface("second", false, "10.0.1.16/28"), interface("first", true, "10.0.0.5/32")];
    let pick = |ip: Option<&str>| {
        let placement = Placement { locators: Vec::new(), ip: ip.map(|ip| ip.parse().unwrap()) };
        placement.pick(&interfaces).map(|interface| interface.id.as_str())
    };
    assert_eq!([Some("10.0.1.20"), Some("10.0.1.32"), None].map(pick), [Some("second"), None, Some("first")]);
}

#[test]
fn of_several_groups_exactly_one_must_be_tagged() {
    let cluster = json!({"kubernetes.io/cluster/c": ""});
    let tags: BTreeMap<String, Tags> =
        decode(json!({"sg-1": cluster, "sg-2": merged(cluster.clone(), json!({"role": "lb"})), "sg-3": {}}));
    let choose = |groups: &[&str], required| {
        let interface = Interface { id: "eni-1".into(), groups: shown(groups), ..Interface::default() };
        backend_group(&interface, &tags, "c", &decode(required)).map(str::to_owned)
    };
    assert_eq!(choose(&["sg-3"], json!({"role": "lb"})).unwrap(), "sg-3");
    assert_eq!(choose(&["sg-3", "sg-1"], json!({})).unwrap(), "sg-1");
    assert_eq!(choose(&["sg-1", "sg-2"], json!({"role": "lb"})).unwrap(), "sg-2");
    assert!(
        choose(&["sg-1", "sg-2"], json!({})).unwrap_err().starts_with("2 of the security groups of eni-1")
    );
}
