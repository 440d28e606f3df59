//! QUIC server IDs and the target control agent.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

pub const AGENTS: &str = "--feature-gates=ALBTargetControlAgent=true";
pub const AGENT_NAMESPACES: &str = "elbv2.k8s.aws/alb-target-control-agent-injection";
pub const QUIC_NAMESPACES: &str = "elbv2.k8s.aws/quic-server-id-inject";
const QUIC_CONTAINERS: &str = "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers";

pub fn agent_config(namespace: &str, image: &str) -> Value {
    json!({
        "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "ALBTargetControlConfig",
        "metadata": {"name": "aws-load-balancer-controller-alb-target-control-agent-config", "namespace": namespace},
        "spec": {
            "image": image, "dataAddress": "0.0.0.0:80", "controlAddress": "0.0.0.0:3000", "destinationAddress": "127.0.0.1:8080",
            "resources": {"requests": {"cpu": 1}},
        },
    })
}

/// Two Pods that ask for a server ID, behind an NLB's QUIC listener.
pub fn quic_app() -> App {
    let app = App::new("h3").replicas(2).without_ports().port("h3", "UDP", 443, 8443).nlb("ip");
    let mut app = app.annotation("quic-enabled-ports", "443").annotation("disable-nlb-sg", "true");
    app.deployment["spec"]["template"]["metadata"]["annotations"] = json!({QUIC_CONTAINERS: "echo"});
    app
}

pub async fn quic_targets_have_their_ids(world: &World) {
    let id = |pod: &Value| {
        let bytes = BASE64_STANDARD.decode(text(&pod["spec"]["containers"][0]["env"][0]["value"])).unwrap();
        format!("0x{:016x}", u64::from_be_bytes(bytes.try_into().unwrap()))
    };
    let ids: BTreeSet<_> = world.pods("h3", 2).await.iter().map(id).collect();
    assert_eq!(ids.len(), 2);
    let registered = || {
        world
            .aws
            .snapshot()
            .target_groups
            .into_iter()
            .flat_map(|one| one.targets)
            .filter_map(|one| one.quic_server_id)
            .collect()
    };
    world.until("the targets to have the Pods' IDs", async || ids == registered()).await;
}

/// Waits until new Pods of `default` get server IDs.
pub async fn injects_ids(world: &World) {
    world.label("default", QUIC_NAMESPACES, "enabled").await;
    let asking = pod(json!({QUIC_CONTAINERS: "app"}), json!([container("app")]));
    world.admits(&asking, |stored, _| stored["spec"]["containers"][0]["env"].is_array()).await;
}

/// Waits until new Pods of `default` get the agent.
pub async fn injects_agents(world: &World) {
    world.apply(agent_config("kube-system", "agent:1")).await;
    world.label("default", AGENT_NAMESPACES, "enabled").await;
    world.admits(&pod(json!({}), json!([container("app")])), |stored, _| agent(stored).is_object()).await;
}

fn agent(pod: &Value) -> &Value {
    items(&pod["spec"]["containers"])
        .iter()
        .find(|one| one["name"] == "alb-target-control-agent")
        .unwrap_or(&Value::Null)
}

fn with_agents() -> Setup {
    World::setup().values(json!({"controllerConfig": {"featureGates": {"ALBTargetControlAgent": true}}}))
}

#[tokio::test]
async fn quic_targets_are_registered_with_the_ids_that_their_pods_were_given() {
    let world = World::new().await;
    injects_ids(&world).await;
    world.apply(quic_app()).await;
    quic_targets_have_their_ids(&world).await;

    let mut own = container("own");
    own["env"] = json!([{"name": "AWS_LBC_QUIC_SERVER_ID", "value": "mine"}]);
    let mut asking = pod(json!({QUIC_CONTAINERS: "own, side ,typo"}), json!([own, container("plain")]));
    asking["spec"]["initContainers"] =
        json!([{"name": "side", "image": "echo", "env": [{"name": "A", "value": "b"}]}]);
    let (stored, said) = world.admit(&asking).await;
    let counts = ["/containers/0", "/containers/1", "/initContainers/0"]
        .map(|at| items(&stored["spec"].pointer(at).unwrap()["env"]).len());
    assert!(counts == [1, 0, 2] && said.contains(r#"no container "typo""#), "{said}{stored}");
    assert!(world.list("configmaps").await.iter().all(|one| !name_of(one).contains("quic")));

    world.stop().await;
    assert!(world.admit(&asking).await.1.contains("failed calling webhook"));
    assert!(world.admit(&pod(json!({}), json!([container("app")]))).await.0.is_object());
}

#[tokio::test]
async fn a_pod_with_all_that_is_injected_passes_the_restricted_level() {
    let world = with_agents().nodes(0).start().await;
    injects_ids(&world).await;
    injects_agents(&world).await;
    world.label("default", "pod-security.kubernetes.io/enforce", "restricted").await;
    let annotations = json!({
        QUIC_CONTAINERS: "app", "albatross/drain-seconds": "90",
        "elbv2.k8s.aws/alb-target-control-agent-tls-cert-path": "/tls/tls.crt",
    });
    let mut trial = pod(annotations, json!([container("app")]));
    world.admits(&trial, |_, said| said.contains("violates PodSecurity")).await;

    trial["spec"]["volumes"] = json!([{"name": "tls", "secret": {"secretName": "tls"}}]);
    trial["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "tls", "mountPath": "/tls"}]);
    trial["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let (stored, said) = world.admit(&trial).await;
    assert_eq!((sleeps(&stored), said.as_str()), (json!([[90, 90], 120]), ""));
    assert_eq!(
        agent(&stored)["volumeMounts"],
        json!([{"name": "tls", "mountPath": "/tls", "readOnly": true}])
    );
    assert_eq!(agent(&stored)["readinessProbe"]["tcpSocket"]["port"], 80);
    assert_eq!(
        stored["spec"]["securityContext"]["sysctls"][0]["name"],
        "net.ipv4.ip_unprivileged_port_start"
    );
}

#[tokio::test]
async fn the_agent_follows_its_configuration_and_one_pods_annotations_reach_no_other() {
    let world = with_agents().nodes(0).start().await;
    let key = |suffix: &str| format!("elbv2.k8s.aws/alb-target-control-agent-{suffix}");
    let with = |annotations| pod(annotations, json!([container("app")]));
    let labelled = |value: &str| {
        let mut pod = with(json!({}));
        pod["metadata"]["labels"][key("inject")] = value.into();
        pod
    };
    world
        .admits(&labelled("true"), |stored, said| {
            stored.is_object() && said.contains("create the ALBTargetControlConfig")
        })
        .await;
    world.apply(agent_config("kube-system", "agent:1")).await;
    let mut bare = labelled("true");
    bare["metadata"].as_object_mut().unwrap().remove("annotations");
    let stored = world.admits(&bare, |stored, _| agent(stored)["image"] == "agent:1").await;
    assert_eq!((sleeps(&stored), &agent(&stored)["securityContext"]), (json!([[30, 30], 60]), &json!({})));
    assert_eq!(stored["metadata"]["annotations"].as_object().unwrap().len(), 2);
    bare["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"exec": {"command": ["quit"]}}});
    bare["spec"]["terminationGracePeriodSeconds"] = 70.into();
    assert_eq!(sleeps(&world.admit(&bare).await.0), json!([[null, 70], 70]));
    world.label("default", AGENT_NAMESPACES, "true").await;
    world
        .admits(&with(json!({})), |stored, said| {
            agent(stored).is_null() && said.contains("write enabled, or remove")
        })
        .await;
    injects_agents(&world).await;
    assert!(agent(&world.admit(&labelled("false")).await.0).is_null());

    let own = json!({key("cpu-request"): "250m", key("memory-limit"): "lots", key("max-concurrency"): "4", key("rust-log"): "debug"});
    let (stored, said) = world.admit(&with(own)).await;
    assert_eq!(agent(&stored)["resources"], json!({"requests": {"cpu": "250m"}}));
    assert!(
        said.contains("write a quantity") && stored["metadata"]["annotations"][key("injected")] == "true",
        "{said}"
    );
    let values: Vec<_> = items(&agent(&stored)["env"]).iter().map(|one| text(&one["value"])).collect();
    assert_eq!(values, ["0.0.0.0:80", "0.0.0.0:3000", "127.0.0.1:8080", "4", "debug"]);
    assert_eq!(items(&world.admit(&stored).await.0["spec"]["containers"]).len(), 2);
    assert_eq!(agent(&world.admit(&with(json!({}))).await.0)["resources"], json!({"requests": {"cpu": "1"}}));
    for (suffix, value) in
        [("data-address", "localhost:80"), ("max-concurrency", "1001"), ("protocol-version", "h2")]
    {
        let (stored, said) = world.admit(&with(json!({key(suffix): value}))).await;
        assert!(stored.is_null() && said.contains(suffix), "{said}");
    }
    world.apply(agent_config("default", "agent:2")).await;
    world.admits(&with(json!({})), |stored, _| agent(stored)["image"] == "agent:2").await;
}

#[tokio::test]
async fn under_upstreams_webhooks_a_pod_is_told_that_the_gate_is_off_and_is_admitted() {
    let world = World::setup().release(must(Release::upstream()), albatross()).nodes(0).start().await;
    world.label("default", AGENT_NAMESPACES, "enabled").await;
    world
        .admits(&pod(json!({}), json!([container("app")])), |stored, said| {
            stored.is_object() && said.contains("is off")
        })
        .await;
    injects_ids(&world).await;
}
