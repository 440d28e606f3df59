//! An account with a VPC, and the ops that most tests apply to it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use albatross_aws::{Aws, Environment, Fence, Inventory, KeySource, Options, Service, Throttle};
use albatross_model::{
    Action, Attributes, Condition, HealthCheck, Hidden, IpFamily, Listener, LoadBalancer, LoadBalancerType,
    ObjectName, Observed, Patterns, Protocol, Rule, Scheme, SecurityGroup, Settings, StackId, SubnetMapping,
    Tags, TargetGroup, TargetType, Token,
};
use albatross_plan::Op;
use aws_sim::{Sim, SubnetSpec};
use serde_json::{Value, json};

pub const CLUSTER: &str = "prod";

pub struct Scene {
    pub sim: Sim,
    pub subnets: Vec<String>,
    pub options: Options,
    pub settings: Settings,
}

pub fn stack(name: &str) -> StackId {
    StackId::Ingress(ObjectName::new("shop", name))
}

impl Scene {
    /// The account is under upstream's IAM policy. Reads do not lag, and the client does not pace itself.
    pub fn new() -> Self {
        let sim = Sim::start().unwrap();
        sim.configure(|settings| settings.policy = aws_sim::Policy::Upstream);
        let vpc = sim.add_vpc(&["10.0.0.0/16".parse().unwrap()], aws_sim::tags([("Name", "main")])).unwrap();
        let subnets = ["a", "b", "c"].iter().enumerate().map(|(index, zone)| {
            let cidr = format!("10.0.{index}.0/24").parse().unwrap();
            let zone = format!("{}{zone}", aws_sim::REGION);
            sim.add_subnet(SubnetSpec { vpc_id: vpc.clone(), zone, cidr, ..SubnetSpec::default() }).unwrap()
        });
        let options = Options {
            region: Some(aws_sim::REGION.to_owned()),
            vpc_id: Some(vpc.clone()),
            endpoints: Service::ALL.into_iter().map(|service| (service, sim.endpoint())).collect(),
            throttles: Service::ALL.into_iter().map(|service| limit(service, 1e4, 10_000)).collect(),
            read_lag: Duration::ZERO,
            keys: Some(KeySource(Arc::new(|| ("tests".to_owned(), Hidden::new("dummy"))))),
            environment: Environment { metadata_disabled: true, ..Environment::default() },
            ..Options::default()
        };
        let settings = Settings { cluster_name: CLUSTER.to_owned(), ..Settings::default() };
        Self { subnets: subnets.collect(), sim, options, settings }
    }

    pub fn vpc(&self) -> &str {
        self.options.vpc_id.as_deref().unwrap()
    }

    /// Makes reads lag, and tells the client to allow for twice that.
    pub fn lag(&mut self, lag: Duration) {
        self.options.read_lag = lag * 2;
        self.sim.configure(|settings| settings.read_lag = lag);
    }

    pub async fn fenced(&self, fence: Fence) -> Aws {
        Aws::connect(self.options.clone(), Arc::new(self.settings.clone()), fence).await.unwrap()
    }

    pub async fn aws(&self) -> Aws {
        self.fenced(Fence::open()).await
    }

    /// That of a process that has just started.
    pub async fn inventory(&self) -> Inventory {
        Inventory::new(self.aws().await)
    }

    /// A stack as a process that has just started sees it.
    pub async fn fresh_view(&self, id: &StackId) -> Observed {
        self.inventory().await.observe(id).await.unwrap()
    }

    /// The actions called since `mark`, sorted.
    pub fn actions_since(&self, mark: usize) -> Vec<String> {
        let mut actions: Vec<_> = self.sim.calls_since(mark).into_iter().map(|call| call.action).collect();
        actions.sort();
        actions
    }

    pub fn count_since(&self, mark: usize, action: &str) -> usize {
        self.sim.calls_since(mark).iter().filter(|call| call.action == action).count()
    }

    pub fn by_hand(&self, action: &str, params: Value) -> Value {
        self.sim.call(aws_sim::Service::Elb, action, params).unwrap()
    }

    /// Makes a target group with the settings of [`Self::target_group`], and returns its ARN.
    pub fn target_group_by_hand(&self, name: &str, tags: &Tags) -> String {
        let mut params =
            json!({"Name": name, "Protocol": "HTTP", "Port": 80, "VpcId": self.vpc(), "TargetType": "ip"});
        if !tags.is_empty() {
            params["Tags"] = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
        }
        self.by_hand("CreateTargetGroup", params)["TargetGroups"][0]["TargetGroupArn"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn tags(&self, id: &StackId, resource_id: &str) -> Tags {
        self.settings.default_tags.clone().into_iter().chain(id.tracking_tags(CLUSTER, resource_id)).collect()
    }

    pub fn security_group(&self, id: &StackId) -> Op {
        let (name, description) = (name_for(id, "sg"), SecurityGroup::MANAGED_DESCRIPTION.to_owned());
        let tags = self.tags(id, "ManagedLBSecurityGroup");
        Op::CreateSecurityGroup { spec: SecurityGroup { name, description, tags, ingress: BTreeSet::new() } }
    }

    pub fn load_balancer(&self, id: &StackId, kind: LoadBalancerType, groups: &[&str]) -> LoadBalancer {
        LoadBalancer {
            subnets: self.subnets[..2].iter().map(SubnetMapping::new).collect(),
            security_groups: groups.iter().copied().map(Token::literal).collect(),
            tags: self.tags(id, "LoadBalancer"),
            ..LoadBalancer::new(name_for(id, &kind.to_string()[..3]), kind, Scheme::Internal)
        }
    }

    pub fn target_group(&self, id: &StackId, name: &str) -> TargetGroup {
        TargetGroup {
            name: name_for(id, name),
            target_type: TargetType::Ip,
            port: 80,
            protocol: Protocol::Http,
            protocol_version: None,
            ip_address_type: IpFamily::Ipv4,
            health_check: HealthCheck::default(),
            attributes: Attributes::new(),
            tags: self.tags(id, name),
            target_control_port: None,
        }
    }

    /// An ALB with one rule, `/a`, that forwards to one target group.
    pub async fn deploy(&self, inventory: &Inventory, id: &StackId) -> Deployed {
        let make = async |op: Op| inventory.apply(id, &op).await.unwrap().id;
        inventory.observe(id).await.unwrap();
        let security_group = make(self.security_group(id)).await;
        let target_group = make(Op::CreateTargetGroup { spec: self.target_group(id, "web").into() }).await;
        let spec = self.load_balancer(id, LoadBalancerType::Application, &[&security_group]).into();
        let load_balancer = make(Op::CreateLoadBalancer { spec }).await;
        let actions = vec![Action::plain_response(404, None)];
        let spec = Listener::new(Token::literal(&load_balancer), 80, Protocol::Http, actions);
        let listener =
            make(Op::CreateListener { spec: Listener { tags: self.tags(id, "80"), ..spec }.into() }).await;
        let mut deployed =
            Deployed { security_group, target_group, load_balancer, listener, rule: String::new() };
        let spec = Rule { tags: self.tags(id, "80:1"), ..deployed.rule_for("/a", 1) };
        deployed.rule = make(Op::CreateRule { spec }).await;
        deployed
    }
}

pub fn limit(service: Service, per_second: f64, burst: u32) -> Throttle {
    Throttle { service, operations: regex::Regex::new(".*").unwrap(), per_second, burst }
}

fn name_for(id: &StackId, part: &str) -> String {
    format!("k8s-{}-{part}", id.to_string().replace('/', "-"))
}

pub struct Deployed {
    pub security_group: String,
    pub target_group: String,
    pub load_balancer: String,
    pub listener: String,
    pub rule: String,
}

impl Deployed {
    pub fn rule_for(&self, path: &str, priority: u16) -> Rule {
        Rule {
            listener: Token::literal(&self.listener),
            priority,
            actions: vec![Action::forward_to(Token::literal(&self.target_group))],
            conditions: vec![Condition::PathPattern { config: Patterns::wildcards([path]) }],
            transforms: Vec::new(),
            tags: Tags::new(),
        }
    }

    pub fn set_path(&self, path: &str) -> Op {
        Op::ModifyRule { arn: self.rule.clone(), spec: self.rule_for(path, 1), reset_transforms: false }
    }

    pub fn deletes(&self) -> [Op; 3] {
        [
            Op::DeleteLoadBalancer { arn: self.load_balancer.clone() },
            Op::DeleteTargetGroup { arn: self.target_group.clone() },
            Op::DeleteSecurityGroup { id: self.security_group.clone() },
        ]
    }
}

/// The first path of each rule, in order.
pub fn paths(view: &Observed) -> Vec<&str> {
    let conditions =
        view.listeners().flat_map(|listener| &listener.rules).flat_map(|rule| &rule.spec.conditions);
    let paths = conditions.filter_map(|condition| match condition {
        Condition::PathPattern { config } => config.values.first(),
        _ => None,
    });
    paths.map(String::as_str).collect()
}
