//! The VPC that the cluster lives in.

use anyhow::Result;
use aws_sim::{REGION, Sim, SubnetSpec, tags};

/// The cluster's name, as in `--cluster-name` and in tags.
pub const CLUSTER_NAME: &str = "sandbox";

/// A dual-stack VPC, 10.0.0.0/16, with a public and a private subnet in each of three zones.
#[derive(Debug, Clone)]
pub struct Network {
    /// The VPC's ID.
    pub vpc_id: String,
    /// The names of the zones. The subnets are in the same order.
    pub zones: Vec<String>,
    /// 10.0.0.0/24 to 10.0.2.0/24, tagged for internet-facing load balancers.
    pub public_subnets: Vec<String>,
    /// 10.0.64.0/18 and the two after it, tagged for internal load balancers. Nodes and Pods are here.
    pub private_subnets: Vec<String>,
    /// The nodes' security group, tagged for the cluster. It starts with no rules.
    pub node_security_group: String,
}

impl Network {
    pub(crate) fn create(aws: &Sim, more_blocks: &[&str]) -> Result<Self> {
        let blocks = ["10.0.0.0/16", "2001:db8:0:100::/56"].iter().chain(more_blocks);
        let blocks = blocks.map(|block| block.parse()).collect::<Result<Vec<_>, _>>()?;
        let vpc_id = aws.add_vpc(&blocks, tags([("Name", CLUSTER_NAME)]))?;
        let zones = ["a", "b", "c"].map(|letter| format!("{REGION}{letter}")).to_vec();
        let cluster_tag = format!("kubernetes.io/cluster/{CLUSTER_NAME}");

        let tier = |public: bool| -> Result<Vec<String>> {
            let (name, role) = if public { ("public", "elb") } else { ("private", "internal-elb") };
            let mut subnets = Vec::new();
            for (index, zone) in zones.iter().enumerate() {
                let (third, length) = if public { (index, 24) } else { (64 * (index + 1), 18) };
                subnets.push(aws.add_subnet(SubnetSpec {
                    vpc_id: vpc_id.clone(),
                    zone: zone.clone(),
                    cidr: format!("10.0.{third}.0/{length}").parse()?,
                    ipv6_cidr: Some(format!("2001:db8:0:1{third:02x}::/64").parse()?),
                    tags: tags([
                        ("Name", format!("{name}-{zone}").as_str()),
                        (&format!("kubernetes.io/role/{role}"), "1"),
                        (&cluster_tag, "shared"),
                    ]),
                    ..SubnetSpec::default()
                })?);
            }
            aws.add_route_table(&vpc_id, &subnets, public)?;
            Ok(subnets)
        };
        let (public_subnets, private_subnets) = (tier(true)?, tier(false)?);
        let node_security_group =
            aws.add_security_group(&vpc_id, "nodes", tags([(&cluster_tag, "owned")]))?;
        Ok(Self { vpc_id, zones, public_subnets, private_subnets, node_security_group })
    }
}
