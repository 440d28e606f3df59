//! The runtime crate against a real API server.

use std::time::{Duration, Instant};

use albatross_runtime::{Election, Key, Recorder, Scope, Store, client, finalizer, reference};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;

use super::*;

fn config_map(name: &str, port: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"port": port}})
}

#[derive(serde::Deserialize)]
struct Slim {
    data: Data,
}

#[derive(serde::Deserialize)]
struct Data {
    port: Port,
}

#[derive(Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Port {
    Http,
    Https,
}

#[tokio::test]
async fn a_store_reads_every_page_and_is_not_stalled_by_an_object_that_it_cannot_decode() {
    let world = World::setup().empty().nodes(0).start().await;
    let many =
        futures::stream::iter(0..260).map(|number| world.apply(config_map(&format!("map-{number}"), "http")));
    many.buffer_unordered(16).count().await;
    world.apply(config_map("born-bad", "gopher")).await;
    let client = world.cluster.client();
    let watch = |scope| Store::watch_as::<ConfigMap, Slim>(&client, scope, |slim| slim.data.port);
    let key = |name| Key::new("default", name);
    let (all, one) = (watch(Scope::within(Some("default"))), watch(Scope::Named(key("map-1"))));
    tokio::join!(all.synced(), one.synced());
    assert_eq!((all.len(), one.len(), all.unreadable_keys()), (260, 1, vec![key("born-bad")]));

    world.apply(config_map("map-0", "gopher")).await;
    world.delete("configmap/born-bad").await;
    world.apply(config_map("map-1", "https")).await;
    for store in [&all, &one] {
        world
            .until("the edit", async || store.get("default", "map-1").as_deref() == Some(&Port::Https))
            .await;
    }
    assert_eq!(all.get("default", "map-0").as_deref(), Some(&Port::Http));
    assert_eq!(all.unreadable_keys(), [key("map-0")]);
}

#[tokio::test]
async fn repeated_events_are_counted_and_finalizers_respect_other_writers() {
    let world = World::setup().empty().nodes(0).start().await;
    let (client, object) = (world.cluster.client(), "configmap/thing");
    world.apply(config_map("thing", "http")).await;
    let stale: ObjectMeta = serde_json::from_value(world.object(object).await["metadata"].take()).unwrap();

    let recorder = Recorder::new(client.clone(), "test");
    (0..3).for_each(|_| _ = recorder.warning(&reference::<ConfigMap>(&stale), "Repeated", "again"));
    recorder.normal(&reference::<ConfigMap>(&stale), "Long", "é".repeat(5000));
    assert!(world.event(object, "Long").await.message.len() <= 2048);
    assert_eq!((world.warning(object, "Repeated").await.count, world.events(object).await.len()), (3, 2));

    let add = async |name| finalizer::add::<ConfigMap>(&client, &stale, name).await.unwrap();
    assert_eq!(tokio::join!(add("example.com/a"), add("example.com/b")), (true, true));
    world.delete(object).await;
    assert!(!add("example.com/late").await);
    finalizer::remove::<ConfigMap>(&client, &stale, "example.com/a").await.unwrap();
    assert_eq!(world.object(object).await["metadata"]["finalizers"], json!(["example.com/b"]));
    finalizer::remove::<ConfigMap>(&client, &stale, "example.com/b").await.unwrap();
    world.gone(object).await;
    world.apply(config_map("thing", "http")).await;
    assert!(!add("example.com/a").await, "it is another object of the same name");
}

#[tokio::test]
async fn a_replica_that_is_still_listing_leaves_a_released_lease_to_others_for_a_second() {
    let world = World::setup().empty().nodes(0).start().await;
    let [mut first, mut second] =
        [(); 2].map(|()| Election::new(world.cluster.client(), "default", "leader"));
    first.acquire(|| false).await;
    let look = tokio::time::timeout(Duration::from_secs(3), second.acquire(|| false));
    assert!(look.await.is_err());
    first.release().await;
    let released = Instant::now();
    second.acquire(|| false).await;
    assert!(released.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_fence_shuts_before_a_standby_may_lead_even_if_the_lease_is_deleted() {
    let world = World::setup().empty().nodes(0).start().await;
    let [mut first, mut second] =
        [(); 2].map(|()| Election::new(world.cluster.client(), "default", "leader"));
    assert!(!first.fence().may_write());
    first.acquire(|| true).await;
    let maps =
        kube::Api::<ConfigMap>::default_namespaced(client::fenced(world.cluster.client(), first.fence()));
    let create = async |name| {
        maps.create(&Default::default(), &serde_json::from_value(config_map(name, "http")).unwrap()).await
    };
    create("while-leading").await.unwrap();

    let started = Instant::now();
    assert!(tokio::time::timeout(Duration::from_secs(2), second.acquire(|| true)).await.is_err());
    world.delete("lease/leader").await;
    second.acquire(|| true).await;
    assert!(started.elapsed() >= Duration::from_secs(15));
    assert!(second.fence().may_write() && !first.fence().may_write());
    assert!(create("too-late").await.unwrap_err().to_string().contains("no longer be the leader"));
    maps.get("while-leading").await.unwrap();
    assert!(first.keep().await.to_string().contains("lost"));

    let fence = second.fence();
    first.release().await;
    assert_ne!(
        world.object("lease/leader").await["spec"]["holderIdentity"],
        "",
        "only the holder may release it"
    );
    second.release().await;
    assert!(!fence.may_write());
    assert_eq!(world.object("lease/leader").await["spec"]["holderIdentity"], "");
}
