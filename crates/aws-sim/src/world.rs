//! The state behind the API and the data plane, and the steps that every call goes through.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

use crate::account::{Account, REGION, ec2_not_found, elb_kind, is_certificate, not_found};
use crate::api::{self, Context, sts};
use crate::error::{ApiError, Result};
use crate::fault::Faults;
use crate::gateway::{Buckets, iam};
use crate::ledger::{Call, Service, strings};
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::traffic::{self, Authority, Backends, Entrance, Names, Probe, Route, Turns, Wiring};

pub(crate) struct Shared {
    pub world: Mutex<World>,
    pub authority: Authority,
    pub entrances: Mutex<HashMap<Entrance, SocketAddr>>,
    pub names: Names,
    pub turns: Turns,
}

impl Shared {
    pub fn new() -> Result<Self, rcgen::Error> {
        let mut world = World::default();
        world.account.region = REGION.to_owned();
        Ok(Self {
            world: Mutex::new(world),
            authority: Authority::new()?,
            entrances: Mutex::default(),
            names: Names::default(),
            turns: Turns::default(),
        })
    }
}

type Hook = Box<dyn FnMut(&Call, &mut View) + Send>;

#[derive(Default)]
pub(crate) struct World {
    account: Account,
    /// Earlier states, oldest first, each with the time when it was overwritten. Kept only while there is
    /// lag.
    history: VecDeque<(Instant, Account)>,
    /// The same for what NLBs, and what ALBs, forward by.
    wirings: [VecDeque<(Instant, Wiring)>; 2],
    buckets: Buckets,
    pub settings: Settings,
    pub faults: Faults,
    pub ledger: Vec<Call>,
    pub hook: Option<Hook>,
    pub backends: Backends,
}

/// The account, held still.
pub struct View<'a> {
    cx: Context<'a>,
    /// What NLBs and ALBs still forward by, if they lag.
    wirings: [Option<&'a mut Wiring>; 2],
}

impl View<'_> {
    pub fn snapshot(&mut self) -> Snapshot {
        let arns: Vec<_> = self.cx.account.target_groups.keys().cloned().collect();
        arns.iter().for_each(|arn| traffic::check_health(&mut self.cx, arn));
        let account = &self.cx.account;
        Snapshot {
            load_balancers: account.load_balancers.values().cloned().collect(),
            target_groups: account.target_groups.values().cloned().collect(),
            security_groups: account.security_groups.values().cloned().collect(),
            accelerators: account.accelerators.values().cloned().collect(),
        }
    }

    /// Where a request would go. Nothing is sent.
    pub fn route(&mut self, probe: &Probe) -> Route {
        self.as_seen_by(&probe.dns_name, |cx| traffic::trace(cx, probe))
    }

    /// Runs `send` on the account as the nodes of one load balancer know it.
    pub(crate) fn as_seen_by<T>(&mut self, dns_name: &str, send: impl FnOnce(&mut Context) -> T) -> T {
        let is_alb = self.cx.account.load_balancer_at(dns_name).is_some_and(|it| it.is_application());
        match &mut self.wirings[usize::from(is_alb)] {
            Some(wiring) => wiring.apply(&mut self.cx, dns_name, send),
            None => send(&mut self.cx),
        }
    }
}

impl World {
    /// The account as it was `lag` ago.
    fn context(&mut self, lag: Duration, role: Option<String>) -> Context<'_> {
        let now = Instant::now();
        let stale = self.history.iter_mut().find(|(overwritten, _)| *overwritten + lag > now);
        let account = stale.map_or(&mut self.account, |(_, account)| account);
        Context { account, settings: &self.settings, backends: &self.backends, now, role }
    }

    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Context) -> T) -> T {
        change(&mut self.context(Duration::ZERO, None))
    }

    pub fn view(&mut self) -> View<'_> {
        let (now, settings) = (Instant::now(), &self.settings);
        let [of_nlbs, of_albs] = &mut self.wirings;
        let wirings = [(of_nlbs, settings.nlb_lag), (of_albs, settings.alb_lag)].map(|(all, lag)| {
            all.iter_mut().find(|(overwritten, _)| *overwritten + lag > now).map(|(_, wiring)| wiring)
        });
        let cx = Context { account: &mut self.account, settings, backends: &self.backends, now, role: None };
        View { cx, wirings }
    }

    /// Comes before each write, so that load balancers can lag behind it.
    pub fn remember_wiring(&mut self) {
        let now = Instant::now();
        for (is_alb, lag) in [(false, self.settings.nlb_lag), (true, self.settings.alb_lag)] {
            let all = &mut self.wirings[usize::from(is_alb)];
            all.retain(|(overwritten, _)| *overwritten + lag > now);
            if !lag.is_zero() {
                all.push_back((now, Wiring::of(&self.account, is_alb)));
            }
        }
    }

    /// Runs a call that came over HTTP, or fails it with the `planted` code, and records it.
    pub fn execute(&mut self, mut call: Call, region: Option<&str>, planted: Option<&str>) -> Result<Value> {
        // The calls to these are signed for one region, wherever the caller is.
        let is_global = matches!(call.service, Service::Route53 | Service::GlobalAccelerator);
        if let Some(region) = region.filter(|_| self.account.is_empty() && !is_global) {
            region.clone_into(&mut self.account.region);
        }
        call.at = Instant::now();
        call.role = sts::role_of(&self.account, &call.access_key);
        let result = match planted {
            _ if call.service == Service::GlobalAccelerator && region != Some(api::accelerator::REGION) => {
                Err(ApiError::new(
                    "InvalidSignatureException",
                    "Credential should be scoped to a valid region.",
                ))
            }
            None => self.admit(&call).and_then(|()| self.run(&call)),
            Some("Throttling") => Err(Buckets::refusal(call.service)),
            Some("AccessDenied") => Err(iam::refusal(&self.account, &call, &call.action)),
            Some(code) => Err(ApiError::new(code, "The call was made to fail")),
        };
        (call.error, call.error_message) =
            result.as_ref().err().map(|error| (error.code.clone(), error.message.clone())).unzip();
        call.redact();
        if call.write
            && result.is_ok()
            && let Some(mut hook) = self.hook.take()
        {
            hook(&call, &mut self.view());
            self.hook = Some(hook);
        }
        self.ledger.push(call);
        result
    }

    fn admit(&mut self, call: &Call) -> Result<()> {
        if self.settings.expired_keys.contains(&call.access_key) {
            let expired = "The security token included in the request is expired";
            return Err(match call.service {
                Service::Ec2 => ApiError::new("RequestExpired", "Request has expired."),
                Service::Elb | Service::Sts | Service::Route53 => ApiError::new("ExpiredToken", expired),
                _ => ApiError::new("ExpiredTokenException", expired),
            });
        }
        self.buckets.take(self.settings.throttle, call)?;
        if self.settings.administrator_keys.contains(&call.access_key) {
            return Ok(());
        }
        let unseen = iam::resources(call).into_iter().any(|id| self.is_hidden(call, id));
        iam::authorize(&self.settings, &self.account, call, unseen)
    }

    fn run(&mut self, call: &Call) -> Result<Value> {
        let longest_lag = self.settings.read_lag.max(self.settings.write_lag);
        self.history.retain(|(overwritten, _)| *overwritten + longest_lag > call.at);
        let mut named = strings(&call.params).into_iter();
        if let Some(hidden) = named.find(|id| self.is_hidden(call, id)) {
            return Err(match (elb_kind(hidden), call.service) {
                (Some(kind), _) => not_found(kind, hidden),
                (None, Service::Acm) => api::acm::not_found(hidden),
                (None, Service::Elb) if is_certificate(hidden) => api::elb::certificate_not_found(hidden),
                (None, Service::Elb) => api::elb::invalid_security_group(hidden),
                (None, _) => ec2_not_found(hidden),
            });
        }
        if call.write {
            self.remember_wiring();
        }
        let before = (call.write && !longest_lag.is_zero()).then(|| self.account.clone());
        let lag = if call.write { Duration::ZERO } else { self.settings.read_lag };
        let mut cx = self.context(lag, call.role.clone());
        let reply = api::dispatch(&mut cx, call.service, &call.action, &call.params)?;
        self.history.extend(before.map(|account| (call.at, account)));
        Ok(reply)
    }

    /// Whether a resource exists but not for this call: it is another account's, or too young to write to.
    fn is_hidden(&mut self, call: &Call, id: &str) -> bool {
        let foreign = self.account.reserved.get(id).is_some_and(|role| call.role.as_ref() != Some(role));
        let lag = self.settings.write_lag;
        foreign
            || (call.write
                && !lag.is_zero()
                && self.account.has(id)
                && !self.context(lag, None).account.has(id))
    }
}
