//! What `render`, `plan` and `gc` know of certificates.

use super::*;

const FLAGS: [&str; 2] = ["--import-tls-secrets", "--feature-gates=EnableCertificateManagement=true"];

async fn run(world: &World, args: &[&str]) -> Value {
    let ran = world.cli(&[args, &FLAGS, &["-o", "json"]].concat()).await;
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

/// The actions that `plan` lists and that have to do with certificates, in order.
pub(super) async fn planned(world: &World) -> Vec<String> {
    let plan = run(world, &["plan"]).await;
    let steps = items(&plan["stacks"]).iter().flat_map(|stack| items(&stack["changes"]));
    steps
        .map(|step| text(&step["action"]).to_owned())
        .filter(|action| action.contains("Certificate"))
        .collect()
}

async fn both_kinds(setup: Setup) -> (World, Authority) {
    let world = setup.importing(&["default"]).issuing().without_webhooks().replicas(0).start().await;
    world.apps(&["web"]).await;
    world.aws.add_hosted_zone("example.com", false);
    let root = Authority::new("root");
    world.apply(root.issue(&leaf(HOST)).secret("tls")).await;
    world.apply(json!([importing("shop", HOST, "tls").0, issuing("www", "www.example.com").0])).await;
    (world, root)
}

async fn converge(world: &World) {
    world.restart().await;
    world
        .until("both to be in use", async || {
            world.aws.certificates().iter().filter(|one| one.in_use).count() == 2
        })
        .await;
    world.hostname("ingress/shop").await;
    world.hostname("ingress/www").await;
    world.settle().await;
    world.stop().await;
}

#[tokio::test]
async fn plan_shows_what_is_imported_requested_renewed_and_deleted() {
    let (world, root) = both_kinds(World::setup()).await;
    let attach = "AddListenerCertificates";
    assert_eq!(planned(&world).await, ["ImportCertificate", "RequestCertificate", attach, attach]);
    world.wrote_nothing_since(0);
    converge(&world).await;
    assert_eq!(planned(&world).await, [""; 0]);

    world.apply(root.issue(&leaf(HOST)).secret("tls")).await;
    assert_eq!(planned(&world).await, ["ImportCertificate"]);
    world.apply(root.issue(&leaf(HOST).key(KeyKind::P384)).secret("tls")).await;
    world.delete("ingress/www").await;
    let delete = "DeleteCertificate";
    assert_eq!(
        planned(&world).await,
        ["ImportCertificate", attach, "RemoveListenerCertificates", delete, delete]
    );
}

#[tokio::test]
async fn gc_deletes_certificates_only_when_their_owners_are_gone() {
    let (world, _) = both_kinds(World::setup()).await;
    converge(&world).await;
    let stranger = world.aws.add_certificate(aws_sim::CertificateSpec::new(&["a.test"]));
    let found = async |args: &[&str]| {
        let report = run(&world, args).await;
        items(&report["resources"]).iter().filter(|one| one["kind"] == "certificate").count()
    };
    assert_eq!(found(&["gc"]).await, 0);
    for name in ["ingress/shop", "ingress/www"] {
        world.patch(name, json!({"metadata": {"finalizers": null}})).await;
        world.delete(name).await;
    }
    assert_eq!(found(&["gc"]).await, 2);
    let listed = crate::gc::gone(&world, &[]).await.stdout;
    assert!(
        listed.contains("made for Secret default/tls") && listed.contains("amazon_issued/www"),
        "{listed}"
    );
    found(&["gc", "--delete"]).await;
    only_certificate(&world, |one| one.arn == stranger).await;
}

#[tokio::test]
async fn the_scan_deletes_an_orphaned_certificate_if_asked_to() {
    let setup = World::setup()
        .arg("--drift-scan-interval=2s")
        .arg("--delete-orphans")
        .arg("--orphan-grace-period=1s");
    let (world, _) = both_kinds(setup).await;
    converge(&world).await;
    world.patch("ingress/www", json!({"metadata": {"finalizers": null}})).await;
    world.delete("ingress/www").await;
    world.restart().await;
    only_certificate(&world, |one| one.kind == "IMPORTED").await;
}

#[tokio::test]
async fn render_writes_an_issued_certificate_as_upstream_does_and_checks_a_secret() {
    let scratch = must(Scratch::new());
    let render = async |secret: Value| {
        let www = issuing("shop", HOST).rule("api.example.com", "Prefix", "/", "web");
        let objects =
            [vec![www.0, importing("www", HOST, "tls").0, secret], must(App::new("web").objects())].concat();
        let path = scratch.path("input.yaml");
        std::fs::write(&path, objects.iter().map(|one| format!("---\n{one}\n")).collect::<String>()).unwrap();
        let mut command = must(loopback_command(env!("CARGO_BIN_EXE_albatross"), "http://127.0.0.1:1"));
        command.args(["render", "-o", "json", "-f"]).arg(path).args(FLAGS);
        Ran::of(command).await
    };
    let root = Authority::new("root");
    let ran = render(root.issue(&leaf(HOST)).secret("tls")).await;
    let id = "amazon_issued/api.example.com-5be479ca";
    let reference = json!({"certificateARN": {"$ref": format!("#/resources/AWS::ACM::Certificate/{id}/status/certificateARN")}});
    let spec = json!({id: {"spec": {"type": "AMAZON_ISSUED", "certificateAuthorityARN": "", "domainName": "api.example.com",
        "subjectAlternativeNames": ["api.example.com", HOST], "validationMethod": "DNS", "keyAlgorithm": ""}}});
    let models: Vec<Value> =
        serde_json::Deserializer::from_str(&ran.stdout).into_iter().map(Result::unwrap).collect();
    let shown = json!(models).to_string();
    assert!(shown.contains(&spec.to_string()) && shown.contains(&reference.to_string()), "{ran:?}");
    assert!(
        ran.code == Some(0) && shown.contains("imported/default/tls") && !shown.contains("BEGIN"),
        "{ran:?}"
    );

    let ran = render(root.issue(&leaf(HOST).key(KeyKind::Ed25519)).secret("tls")).await;
    assert!(ran.code == Some(1) && ran.stderr.contains("an Ed25519 key"), "{ran:?}");
}
