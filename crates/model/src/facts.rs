//! What a model is built from besides its objects.
//!
//! A builder does no I/O. When it needs a fact that it has not been given, it names the [`Query`]; its
//! caller finds the [`Answer`], from AWS, the cluster or a file, and builds again. So only facts that
//! matter are ever looked up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::{Hidden, ObjectName, Tags};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Query {
    /// All subnets of the VPC.
    Subnets,
    /// Which subnets have a route to an internet gateway.
    PublicSubnets,
    VpcCidrs,
    SecurityGroupWithId(String),
    /// The VPC's groups with this `Name` tag.
    SecurityGroupsNamed(String),
    /// Issued ACM certificates that discovery may use.
    Certificates,
    TrustStoreNamed(String),
    TargetGroupNamed(String),
    WebAclNamed(String),
    Secret(ObjectName),
    /// Answering this may create the group, so a builder asks last, when all else is sound.
    BackendSecurityGroup,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Subnets(Arc<[Subnet]>),
    Cidrs(Vec<IpNet>),
    /// IDs or ARNs; none if nothing matches.
    Ids(Vec<String>),
    Certificates(Arc<[IssuedCertificate]>),
    Secret(Option<SecretData>),
    /// The look-up was refused, for the reason given. Only objects that need the fact suffer.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    /// `availability-zone`, `local-zone`, `wavelength-zone` or `outpost`.
    pub locale: String,
    pub cidr: Option<Ipv4Net>,
    pub ipv6_cidrs: Vec<Ipv6Net>,
    /// Unset means enough.
    pub free_addresses: Option<u32>,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IssuedCertificate {
    pub arn: String,
    /// Its subject alternative names.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretData {
    /// The Secret's UID and resourceVersion, which may be stored where its content may not.
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub data: BTreeMap<String, Hidden>,
}

/// Why a fact cannot be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Missing {
    /// Nobody has looked yet.
    Unanswered(Query),
    Refused(String),
}

/// The answers gathered so far.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub vpc_id: String,
    answers: BTreeMap<Query, Answer>,
}

/// The queries that must be answered before a build can finish.
pub type Needs = BTreeSet<Query>;

impl Facts {
    pub fn new(vpc_id: impl Into<String>) -> Self {
        Self { vpc_id: vpc_id.into(), answers: BTreeMap::new() }
    }

    pub fn insert(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
    }

    /// The queries that have been answered.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.answers.keys()
    }

    pub fn subnets(&self) -> Result<&[Subnet], Missing> {
        self.get(Query::Subnets, |answer| if let Answer::Subnets(all) = answer { Some(&**all) } else { None })
    }

    pub fn vpc_cidrs(&self) -> Result<&[IpNet], Missing> {
        self.get(Query::VpcCidrs, |answer| if let Answer::Cidrs(all) = answer { Some(&**all) } else { None })
    }

    pub fn certificates(&self) -> Result<&[IssuedCertificate], Missing> {
        self.get(Query::Certificates, |answer| match answer {
            Answer::Certificates(all) => Some(&**all),
            _ => None,
        })
    }

    /// The Secret, if it exists.
    pub fn secret(&self, name: &ObjectName) -> Result<Option<&SecretData>, Missing> {
        self.get(Query::Secret(name.clone()), |answer| match answer {
            Answer::Secret(secret) => Some(secret.as_ref()),
            _ => None,
        })
    }

    /// The answer to any of the queries that yield IDs or ARNs.
    pub fn ids(&self, query: Query) -> Result<&[String], Missing> {
        self.get(query, |answer| if let Answer::Ids(ids) = answer { Some(&**ids) } else { None })
    }

    fn get<'a, T>(&'a self, query: Query, open: impl FnOnce(&'a Answer) -> Option<T>) -> Result<T, Missing> {
        match self.answers.get(&query) {
            None => Err(Missing::Unanswered(query)),
            Some(Answer::Refused(reason)) => Err(Missing::Refused(reason.clone())),
            Some(answer) => open(answer)
                .ok_or_else(|| Missing::Refused(format!("the answer to {query:?} is of another kind"))),
        }
    }
}
