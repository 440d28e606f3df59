//! TargetGroupBindings that users make, for target groups and load balancers of their own.

mod advice;
mod churn;
mod draining;
mod foreign;
mod gates;
mod handover;
mod neighbours;
mod placement;
mod quotas;
mod ranges;
mod record;
mod resilience;
mod rules;
mod sharing;
mod start;
mod targets;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use aws_sim::{Service, Source};

use crate::harness::*;

const CHECKPOINT: &str = "elbv2.k8s.aws/checkpoint";
const MARKER: &str = "elbv2.k8s.aws/targetGroupBinding=shared";

/// A load balancer made by hand, which sends port 80 to one target group.
struct Alb {
    dns_name: String,
    security_group: String,
    target_group: String,
    target_type: String,
}

impl Alb {
    fn new(world: &World, name: &str, target_type: &str) -> Self {
        let security_group = security_group(world, name);
        let open = json!([{"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]);
        ec2(
            world,
            "AuthorizeSecurityGroupIngress",
            json!({"GroupId": security_group, "IpPermissions": open}),
        );
        Self::within(world, name, target_type, security_group)
    }

    /// One more load balancer in a security group that exists.
    fn within(world: &World, name: &str, target_type: &str, security_group: String) -> Self {
        let target_group = target_group(world, name, json!({"TargetType": target_type}));
        let balancer = json!({"Name": name, "Subnets": world.network.public_subnets, "SecurityGroups": [security_group]});
        elb(world, "CreateLoadBalancer", balancer);
        let made = world.load_balancer(name);
        let forward = json!([{"Type": "forward", "TargetGroupArn": target_group}]);
        let listener =
            json!({"LoadBalancerArn": made.arn, "Protocol": "HTTP", "Port": 80, "DefaultActions": forward});
        elb(world, "CreateListener", listener);
        Self { dns_name: made.dns_name, security_group, target_group, target_type: target_type.to_owned() }
    }

    /// A binding, named as its Service is, that lets this load balancer reach `port`.
    fn binding(&self, service: &str, port: impl Into<Value>) -> Value {
        binding(
            service,
            &self.target_group,
            json!({"targetType": self.target_type, "networking": allow(&self.security_group, port)}),
        )
    }

    /// Whether security groups let a request through to the targets, of which there must be some.
    fn gets_through(&self, world: &World) -> bool {
        let outcome = world.aws.route(&aws_sim::Probe::get(&self.dns_name, 80, "example.com", "/")).outcome;
        let aws_sim::Outcome::Forward { groups, .. } = outcome else { panic!("{outcome:?}") };
        assert!(!(groups[0].answering.is_empty() && groups[0].failing.is_empty()), "it has no target");
        groups[0].serves()
    }
}

/// Collects the writes after which a request to port 80 of one of some load balancers could be lost.
struct Losses(Arc<Mutex<Vec<String>>>);

impl Losses {
    fn watch(world: &World, dns_names: &[&str]) -> Self {
        let probes =
            Vec::from_iter(dns_names.iter().map(|name| aws_sim::Probe::get(name, 80, "example.com", "/")));
        let losses = Arc::<Mutex<Vec<String>>>::default();
        let seen = losses.clone();
        world.aws.on_write(move |call, view| {
            for probe in &probes {
                let outcome = view.route(probe).outcome;
                if !matches!(&outcome, aws_sim::Outcome::Forward { groups, .. } if groups[0].serves()) {
                    seen.lock().unwrap().push(format!("{outcome:?} after {call}"));
                }
            }
        });
        Self(losses)
    }

    #[track_caller]
    fn are_none(&self) {
        assert_eq!(*self.0.lock().unwrap(), [""; 0]);
    }
}

/// Has the Pods behind some targets fail their health checks, or pass them again.
fn fail_checks(world: &World, targets: &[String], failing: bool) {
    for target in targets {
        let ip: IpAddr = target.rsplit_once(':').unwrap().0.parse().unwrap();
        world.aws.fail_health_checks(ip, failing);
    }
}

/// Waits for these targets, and checks that they stay for longer than the controller takes to look again.
async fn keeps(world: &World, target_group: &str, wanted: &[String]) {
    holds(world, target_group, wanted).await;
    let stays = async || targets(world, target_group) == wanted.iter().cloned().collect();
    world.throughout(Duration::from_millis(1500), &format!("the targets are {wanted:?}"), stays).await;
}

async fn select(world: &World, service: &str, app: &str) {
    world.patch(&format!("service/{service}"), json!({"spec": {"selector": {"app": app}}})).await;
}

/// A new app behind a load balancer of its own, both called `name`, once requests get through.
async fn site(world: &World, name: &str) -> Alb {
    let alb = Alb::new(world, name, "ip");
    world.apps(&[name]).await;
    world.apply(alb.binding(name, 8080)).await;
    world.serves(&alb.dns_name, "/", name).await;
    ready(world, name).await;
    alb
}

/// Authorizes or revokes a marked rule of the nodes' group, as another controller would.
fn edit_rule(world: &World, verb: &str, source: &str, from: u16, to: u16) {
    let source = json!([{"GroupId": source, "Description": MARKER}]);
    let rule = json!([{"IpProtocol": "tcp", "FromPort": from, "ToPort": to, "UserIdGroupPairs": source}]);
    let change = json!({"GroupId": world.network.node_security_group, "IpPermissions": rule});
    ec2(world, &format!("{verb}SecurityGroupIngress"), change);
}

/// The ConfigMaps of the record of backend rules.
async fn record(world: &World) -> Vec<Value> {
    let mut maps = world.list("configmaps").await;
    maps.retain(|map| map["metadata"]["labels"]["albatross/record"] == "backend-rules");
    maps
}

/// Leaves things as a controller that keeps no record would.
async fn stop_and_lose_the_record(world: &World) {
    world.stop().await;
    for map in record(world).await {
        world.delete(&name_of(&map)).await;
    }
}

/// Waits until the leader has been idle for longer than it gathers changes to the record.
async fn at_rest(world: &World) {
    must(world.leader().await.settled(Duration::from_millis(1500), PATIENCE).await);
}

/// What `plan` would change, as `action -old` and `action +new`, and its notices.
async fn plan(world: &World, args: &[&str]) -> (Vec<String>, String) {
    let ran = world.cli(&[&["plan", "--output=json"], args].concat()).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let stacks = items(&report["stacks"]);
    assert!(stacks.iter().all(|stack| stack["error"].is_null()), "{ran:?}");
    let describe = |step: &Value, field: &Value| match field["after"].as_str() {
        Some(new) => format!("{} +{new}", text(&step["action"])),
        None => format!("{} -{}", text(&step["action"]), text(&field["before"])),
    };
    let steps = stacks.iter().flat_map(|stack| items(&stack["changes"]));
    let changes =
        steps.flat_map(|step| items(&step["fields"]).iter().map(move |field| describe(step, field)));
    (changes.collect(), stacks.iter().flat_map(|stack| items(&stack["notices"])).map(text).collect())
}

fn elb(world: &World, action: &str, params: Value) {
    world.aws.call(Service::Elb, action, params).unwrap();
}

fn ec2(world: &World, action: &str, params: Value) {
    world.aws.call(Service::Ec2, action, params).unwrap();
}

fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

fn security_group(world: &World, name: &str) -> String {
    world.aws.add_security_group(&world.network.vpc_id, name, Default::default()).unwrap()
}

fn target_group(world: &World, name: &str, settings: Value) -> String {
    let usual = json!({"Name": name, "Protocol": "HTTP", "Port": 80, "TargetType": "ip", "VpcId": world.network.vpc_id});
    elb(world, "CreateTargetGroup", with(usual, settings));
    world.aws.snapshot().target_group(name).unwrap().arn.clone()
}

/// Binds port 80 of the Service `name`, unless `spec` says otherwise.
fn binding(name: &str, target_group: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding",
        "metadata": {"name": name, "namespace": "default"},
        "spec": with(json!({"targetGroupARN": target_group, "serviceRef": {"name": name, "port": 80}}), spec),
    })
}

fn allow(security_group: &str, port: impl Into<Value>) -> Value {
    json!({"ingress": [{"from": [{"securityGroup": {"groupID": security_group}}], "ports": [{"port": port.into()}]}]})
}

/// Waits until `Ready`, for the binding's present generation, has this status and reason.
async fn reports(world: &World, name: &str, status: &str, reason: &str) -> String {
    world
        .until(&format!("binding {name} to report Ready={status} for {reason}"), async || {
            let binding = world.object(&format!("tgb/{name}")).await;
            let (ready, generation) =
                (&binding["status"]["conditions"][0], &binding["metadata"]["generation"]);
            let is_current = binding["status"]["observedGeneration"] == *generation
                && ready["observedGeneration"] == *generation;
            ensure!(
                is_current && ready["status"] == status && ready["reason"] == reason,
                "{}",
                binding["status"]
            );
            Ok(text(&ready["message"]).to_owned())
        })
        .await
}

async fn ready(world: &World, name: &str) {
    reports(world, name, "True", "SuccessfullyReconciled").await;
}

async fn checkpoint(world: &World, name: &str) -> String {
    text(&world.object(&format!("tgb/{name}")).await["metadata"]["annotations"][CHECKPOINT]).to_owned()
}

async fn checkpointed(world: &World, name: &str) -> String {
    world
        .until("a checkpoint", async || Some(checkpoint(world, name).await).filter(|it| !it.is_empty()))
        .await
}

/// The targets that are not draining, as `id:port`.
fn targets(world: &World, target_group: &str) -> BTreeSet<String> {
    let snapshot = world.aws.snapshot();
    snapshot
        .target_group(target_group)
        .unwrap()
        .registered()
        .map(|it| format!("{}:{}", it.id, it.port))
        .collect()
}

async fn holds(world: &World, target_group: &str, wanted: impl IntoIterator<Item = impl ToString>) {
    let wanted: BTreeSet<_> = wanted.into_iter().map(|target| target.to_string()).collect();
    let look = async || {
        Some(targets(world, target_group))
            .filter(|found| *found != wanted)
            .map_or(Ok(()), |it| Err(format!("{it:?}")))
    };
    world.until(&format!("the targets to be {wanted:?}"), look).await;
}

/// Waits for `count` ready Pods, and returns their targets.
async fn pod_targets(world: &World, app: &str, count: usize) -> Vec<String> {
    world.pods(app, count).await.iter().map(|pod| format!("{}:8080", text(&pod["status"]["podIP"]))).collect()
}

/// The marked rules of a group, as `source from-to`.
fn marked_rules(world: &World, group: &str) -> BTreeSet<String> {
    let snapshot = world.aws.snapshot();
    let marked = snapshot
        .security_group(group)
        .unwrap()
        .ingress
        .iter()
        .filter(|it| it.description.as_deref() == Some(MARKER));
    marked
        .map(|rule| {
            let (from, to) = rule.ports.unwrap();
            match &rule.source {
                Source::Cidr(cidr) => format!("{cidr} {from}-{to}"),
                Source::Group(id) | Source::PrefixList(id) => format!("{id} {from}-{to}"),
            }
        })
        .collect()
}

async fn has_rules(world: &World, group: &str, wanted: &[String]) {
    let wanted: BTreeSet<_> = wanted.iter().cloned().collect();
    let look = async || {
        Some(marked_rules(world, group))
            .filter(|found| *found != wanted)
            .map_or(Ok(()), |it| Err(format!("{it:?}")))
    };
    world.until(&format!("the rules to be {wanted:?}"), look).await;
}

fn writes(world: &World, mark: usize) -> Vec<String> {
    world.aws.writes_since(mark).into_iter().map(|call| call.action).collect()
}

/// A ready Node that the sandbox's kubelet knows nothing of.
async fn foreign_node(world: &World, name: &str, labels: Value) {
    world
        .apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}))
        .await;
    set_node_ready(world, name, "True").await;
}

async fn set_node_ready(world: &World, name: &str, status: &str) {
    let conditions = json!({"conditions": [{"type": "Ready", "status": status}]});
    must(world.cluster.patch_status(&format!("node/{name}"), &conditions).await);
}

/// A ready Pod of `app` that the sandbox's kubelet leaves alone. `edit` changes it before it is made.
async fn foreign_pod(world: &World, app: &str, node: &str, ip: &str, edit: impl FnOnce(&mut Value)) {
    let name = format!("{app}-{}", ip.replace('.', "-"));
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": app}},
        "spec": {"nodeName": node, "containers": [{"name": "echo", "image": "echo"}]},
    });
    edit(&mut pod);
    world.apply(pod).await;
    let conditions = ["ContainersReady", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
    let status = json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": conditions});
    must(world.cluster.patch_status(&format!("pod/{name}"), &status).await);
}
