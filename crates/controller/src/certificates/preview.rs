//! What the certificate controller would do, for the commands. It uses the same planner, and writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use albatross_aws::{Inventory, ManagedCertificates, failed_answer, unix_time};
use albatross_model::facts::Answer;
use albatross_model::{
    CertificateKey, CertificateSpec, CertificateStatus, HostedZone, KeyPair, Leaf, LiveCertificate, Observed,
    StackId, TroubleKind,
};
use albatross_plan::Op;
use albatross_plan::certificate::{
    self, CertificatePlan, Claim, Claims, Demand, Learnt, Obstacle, Situation,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::key_pair;
use super::reconcile::obstacle_of;
use crate::stack::PassError;
use crate::stack::secrets::Secrets;

pub struct CertificatePreview {
    inventory: Inventory,
    claims: Mutex<Claims>,
    /// Each certificate that a build has asked for, with its Secret if it has one.
    asked: Mutex<BTreeMap<CertificateKey, Option<Result<KeyPair, Obstacle>>>>,
    /// The ARNs of the load balancers whose stacks have made their claim. Any other keeps the certificates that it has.
    load_balancers: Mutex<BTreeSet<String>>,
    zones: OnceCell<Result<Vec<HostedZone>, albatross_aws::Error>>,
}

/// A write that the certificate controller would make.
pub struct CertificateChange {
    pub key: CertificateKey,
    pub op: Op,
    /// The certificate that it changes or deletes.
    pub live: Option<LiveCertificate>,
}

impl CertificatePreview {
    pub(crate) fn new(inventory: Inventory) -> Self {
        let (claims, asked, load_balancers, zones) = Default::default();
        Self { inventory, claims, asked, load_balancers, zones }
    }

    /// The status at the end: a certificate that would be made counts as there.
    pub(crate) async fn status(
        &self,
        spec: &CertificateSpec,
        secrets: &Secrets<StackId>,
    ) -> Result<Answer, PassError> {
        if let Some(failure) = self.load().await {
            return Ok(failure);
        }
        let secret = match spec {
            CertificateSpec::Imported(name) => {
                Some(key_pair(name, secrets.read(name).await?, self.inventory.aws().settings()))
            }
            CertificateSpec::Issued(_) => None,
        };
        let (key, demand) =
            (spec.key(), Demand { wanted: Some(spec.clone()), is_claimed: true, ..Demand::default() });
        let (live, plan) =
            (self.inventory.certificates().of(&key), self.plan(&key, &demand, secret.as_ref()).await);
        let learnt = Learnt { obstacle: plan.obstacle, ..Learnt::default() };
        let mut status =
            certificate::status(spec, self.situation(&live, secret.as_ref(), &learnt)).unwrap_or_default();
        let is_pending = status.trouble.as_ref().is_some_and(|trouble| trouble.kind == TroubleKind::Pending);
        let leaf = match (spec, &secret) {
            (CertificateSpec::Issued(issuance), _) => {
                Leaf { names: issuance.names.clone(), ..Leaf::default() }
            }
            (_, read) => read.iter().flatten().map(|pair| pair.leaf.clone()).next().unwrap_or_default(),
        };
        if is_pending || plan.ops.iter().any(Op::makes_certificate) {
            status = CertificateStatus::future(spec, leaf);
        } else if let Some(Op::ReimportCertificate { arn, .. }) = plan.ops.first() {
            status.serving = Some((arn.clone(), leaf));
        }
        self.asked.lock().insert(key, secret);
        Ok(Answer::ManagedCertificate(status.into()))
    }

    pub(crate) async fn once_loaded(&self, answer: impl FnOnce(&ManagedCertificates) -> Answer) -> Answer {
        self.load().await.unwrap_or_else(|| answer(self.inventory.certificates()))
    }

    /// Returns the answer for a builder if ACM cannot be read.
    async fn load(&self) -> Option<Answer> {
        self.inventory.certificates().load(drop).await.err().map(|error| failed_answer(&error))
    }

    pub(crate) fn expect(&self, stacks: &BTreeSet<StackId>) {
        self.claims.lock().expect(stacks.iter().cloned());
    }

    pub(crate) fn claim(&self, stack: &StackId, claim: Claim, live: &Observed) {
        self.load_balancers.lock().extend(live.load_balancers.iter().map(|one| one.arn.clone()));
        // The controller waits only so long for a stack that cannot be built, and a plan shows the end.
        self.claims.lock().set(stack, Some(Claim { is_undecidable: false, ..claim }));
    }

    /// The changes that the stacks previewed so far call for.
    pub async fn changes(&self) -> Result<Vec<CertificateChange>, albatross_aws::Error> {
        let (managed, mut changes) = (self.inventory.certificates(), Vec::new());
        if !self.inventory.aws().settings().manages_certificates() {
            return Ok(changes);
        }
        managed.load(drop).await?;
        let mut asked = self.asked.lock().clone();
        managed.keys().into_iter().for_each(|key| _ = asked.entry(key).or_default());
        for (key, secret) in asked {
            let live = managed.of(&key);
            let demand = self.claims.lock().demand(&key, &live);
            let mut ops = self.plan(&key, &demand, secret.as_ref()).await.ops;
            // The next plan would delete what a new certificate replaces.
            if ops.iter().any(Op::makes_certificate) {
                let replaced = live.iter().filter(|one| !demand.attached.contains(&one.arn));
                ops.extend(replaced.map(|one| Op::DeleteCertificate { arn: one.arn.clone() }));
            }
            for op in ops {
                let live = match &op {
                    Op::ReimportCertificate { arn, .. } | Op::DeleteCertificate { arn } => {
                        live.iter().find(|one| one.arn == *arn)
                    }
                    _ => None,
                };
                let is_used_elsewhere = |one: &LiveCertificate| {
                    one.users.iter().any(|user| !self.load_balancers.lock().contains(user))
                };
                if !(op.is_destructive() && live.is_some_and(is_used_elsewhere)) {
                    changes.push(CertificateChange { key: key.clone(), live: live.cloned(), op });
                }
            }
        }
        Ok(changes)
    }

    async fn plan(
        &self,
        key: &CertificateKey,
        demand: &Demand,
        secret: Option<&Result<KeyPair, Obstacle>>,
    ) -> CertificatePlan {
        let (live, learnt) = (self.inventory.certificates().of(key), Learnt::default());
        let situation = self.situation(&live, secret, &learnt);
        let plan = certificate::plan(key, demand, situation, None);
        if !plan.needs_zones {
            return plan;
        }
        match self.zones.get_or_init(|| self.inventory.aws().public_zones()).await {
            Ok(zones) => certificate::plan(key, demand, situation, Some(zones)),
            Err(error) => {
                CertificatePlan { obstacle: Some(obstacle_of(error)), ..CertificatePlan::default() }
            }
        }
    }

    fn situation<'a>(
        &'a self,
        live: &'a [LiveCertificate],
        secret: Option<&'a Result<KeyPair, Obstacle>>,
        learnt: &'a Learnt,
    ) -> Situation<'a> {
        let aws = self.inventory.aws();
        Situation { settings: aws.settings(), vpc_id: aws.vpc_id(), live, secret, learnt, now: unix_time() }
    }
}
