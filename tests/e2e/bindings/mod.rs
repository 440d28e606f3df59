//! TargetGroupBindings that users make, for target groups and load balancers of their own.

mod churn;
mod gates;
mod placement;
mod resilience;
mod rules;
mod sharing;
mod targets;

use std::collections::BTreeSet;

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
        let target_group = target_group(world, name, json!({"TargetType": target_type}));
        let balancer = json!({"Name": name, "Subnets": world.network.public_subnets, "SecurityGroups": [security_group]});
        elb(world, "CreateLoadBalancer", balancer);
        let made = world.load_balancer(name);
        let forward = json!([{"Type": "forward", "TargetGroupArn": target_group}]);
        let listener =
            json!({"LoadBalancerArn": made.arn, "Protocol": "HTTP", "Port": 80, "DefaultActions": forward});
        elb(world, "CreateListener", listener);
        Self { dns_name: made.dns_name, security_group, target_group }
    }

    /// A binding, named as its Service is, that lets this load balancer reach `port`.
    fn binding(&self, service: &str, port: impl Into<Value>) -> Value {
        binding(service, &self.target_group, json!({"networking": allow(&self.security_group, port)}))
    }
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
