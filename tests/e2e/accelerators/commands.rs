//! `render`, `plan` and `gc`.

use super::*;
use crate::render::{offline, stream};

#[test]
fn render_shows_an_accelerator_with_the_ports_of_its_endpoint_and_locates_a_fault() {
    let shop =
        Ingress::new("shop").annotation("listen-ports", r#"[{"HTTP": 80}, {"HTTP": 81}]"#).path("/", "web");
    let object = accelerator("edge", json!([{"endpointGroups": [{"endpoints": [ingress("shop")]}]}]));
    let input = stream(&[&App::new("web"), &shop, &object]);
    for (format, phrase) in [
        ("text", "listener TCP 80-81"),
        ("mermaid", "TCP 80-81"),
        ("json", r#""AWS::GlobalAccelerator::Listener""#),
    ] {
        let ran = offline(&["render", "-f", "-", "-o", format, GATE], &input);
        assert!(
            ran.code == Some(0) && ran.stdout.contains(phrase) && ran.stdout.contains("default/edge"),
            "{ran:?}"
        );
        assert!(ran.stderr.contains("--cloud would give: region"), "{ran:?}");
    }
    let ran = offline(
        &["render", "-f", "-", GATE],
        stream(&[&accelerator("edge", json!([listener(80, json!([])), listener(80, json!([]))]))]),
    );
    assert!(ran.code == Some(1) && ran.stderr.contains("spec.listeners[1].portRanges[0]"), "{ran:?}");
}

#[tokio::test]
async fn plan_foretells_the_writes_that_the_controller_then_makes() {
    let world = setup().start().await;
    world.alb_for(Ingress::new("shop")).await;
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
    for port in [80, 443] {
        let object = accelerator("edge", json!([listener(port, json!([ingress("shop")]))]));
        let file = must(world.scratch.write("edge.json", object.to_string()));
        let planned = world
            .cli(&["plan", GATE, "--scope=input", "-o", "json", "-f", file.to_str().unwrap()])
            .await
            .json();
        let stack = items(&planned["stacks"])
            .iter()
            .find(|one| one["stack"] == "GlobalAccelerator default/edge")
            .unwrap();
        let mark = world.aws.mark();
        world.apply(object).await;
        world.accelerator_is(EDGE, "AcceleratorReady").await;
        let actions: Vec<_> = items(&stack["changes"]).iter().map(|one| text(&one["action"])).collect();
        assert_eq!(actions, world.accelerator_writes_since(mark));
        assert_eq!(items(&stack["changes"]).iter().any(|one| one["destructive"] == true), port == 443);
    }
    assert_eq!(world.cli(&["plan", GATE]).await.has_no_changes(), Ok(()));
    let file = must(world.scratch.write("web.json", App::new("web").service.to_string()));
    let pruned = world.cli(&["plan", GATE, "--prune", "-f", file.to_str().unwrap()]).await;
    assert!(
        pruned.stdout.contains("Pruned: GlobalAccelerator default/edge")
            && pruned.stdout.contains("DeleteAccelerator"),
        "{pruned:?}"
    );
}

#[tokio::test]
async fn gc_deletes_an_accelerator_whose_object_is_gone_and_spares_those_in_use_with_their_endpoints() {
    let world = setup().without_webhooks().start().await;
    let alb = world.alb_for(Ingress::new("shop")).await;
    world.apply(accelerator("lost", json!([listener(80, json!([ingress("shop")]))]))).await;
    world.apply(edge(json!([{"type": "EndpointID", "endpointID": alb}]))).await;
    for object in ["globalaccelerator/lost", EDGE] {
        world.accelerator_is(object, "AcceleratorReady").await;
    }
    world.stop().await;
    for object in ["globalaccelerator/lost", "ingress/shop"] {
        world.patch(object, json!({"metadata": {"finalizers": null}})).await;
        world.delete(object).await;
    }
    let gc = async |more: &[&str]| {
        let found = world.cli(&[&["gc", GATE, "-o", "json"], more].concat()).await.json();
        let state = |kind: &str| {
            items(&found["resources"])
                .iter()
                .filter(|one| one["kind"] == kind)
                .map(|one| text(&one["state"]).to_owned())
                .collect::<Vec<_>>()
                .join(" ")
        };
        [state("accelerator"), state("loadBalancer")]
    };
    assert_eq!(gc(&[]).await, ["found", "spared"]);
    assert_eq!(world.aws.snapshot().accelerators.len(), 2);
    assert_eq!(gc(&["--delete"]).await, ["deleted", "spared"]);
    assert_eq!(world.only_accelerator().tags["aga.k8s.aws/stack"], "default/edge");

    world.patch(EDGE, json!({"metadata": {"finalizers": null}})).await;
    world.delete(EDGE).await;
    let fault = world.aws.inject(Fault::fail("AccessDeniedException").on("UpdateAccelerator"));
    assert_eq!(gc(&["--delete"]).await, ["blocked", "spared"]);
    fault.release();
    assert_eq!(gc(&["--delete"]).await, ["deleted", "deleted"]);
}
