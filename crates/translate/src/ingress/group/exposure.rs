//! Keeping one namespace from opening a shared internal ALB to the internet.
//!
//! A change of scheme replaces the ALB, and so needs consent anyway. These ways leave the ALB in place.

use std::collections::BTreeSet;

use albatross_model::{FRONTEND_NLB_ID, Scheme};
use itertools::Itertools;

use super::agree::{Group, Halt, Included, Obstacle, annotation, halt_for};
use super::settle::Settled;
use crate::ingress::{Contribution, keys};
use crate::{Controls, Fault, Field, ObjectKind};

/// An internal dualstack ALB has public IPv6 addresses, and only this keeps the internet off them.
const DENY_INTERNET: &str = "ipv6.deny_all_igw_traffic";

impl Group<'_> {
    pub fn check_exposure(&self, settled: &Settled) -> Result<(), Halt> {
        let settings = self.context.settings;
        self.check_new_alb(settled)?;
        let is_internal = self.context.live_alb().is_some_and(|live| live.spec.scheme == Scheme::Internal);
        if !is_internal || settings.allow_replacement {
            return Ok(());
        }
        let live_nlb = self.context.live_load_balancer(FRONTEND_NLB_ID).map(|live| live.spec.scheme);
        if settled.frontend_nlb.as_ref().is_some_and(|one| one.nlb.scheme == Scheme::InternetFacing)
            && live_nlb != Some(Scheme::InternetFacing)
        {
            let enables = |used: &Contribution| used.frontend_nlb.enabled == Some(true);
            let asks = |used: &Contribution| self.asks_for_public_nlb(used);
            let is_involved = |used: &Contribution| asks(used) || enables(used);
            self.ask_every_namespace(annotation(&keys::NLB_SCHEME), "a public NLB", asks, is_involved)?;
        }

        let opens = |used: &Contribution| {
            used.alb.attributes.get(DENY_INTERNET).is_some_and(|value| value.eq_ignore_ascii_case("false"))
        };
        // The live attribute may be unread, so what a served member had counts as live.
        let was_open =
            |member: &Included| member.may_be_live && opens(member.last_good.unwrap_or(member.used));
        let had_ipv6 = self.context.live_alb().is_some_and(|live| live.spec.ip_address_type.has_ipv6());
        if settled.alb.ip_address_type.has_ipv6()
            && self.included.iter().any(|member| opens(member.used))
            && !(had_ipv6 && self.included.iter().any(was_open))
        {
            let what = format!("{DENY_INTERNET}=false");
            self.ask_every_namespace(annotation(&keys::LOAD_BALANCER_ATTRIBUTES), &what, opens, opens)?;
        }
        Ok(())
    }

    /// A member that happens to open a further ALB does not choose how all who come after it are reached.
    fn check_new_alb(&self, settled: &Settled) -> Result<(), Halt> {
        let ([Some(scheme), nlb], None) = (self.context.roster.schemes, self.context.live_alb()) else {
            return Ok(());
        };
        let check = |field: Field, what: String, asks: &dyn Fn(&Contribution) -> bool| {
            let served =
                self.included.iter().filter(|member| member.is_sibling && member.may_be_live).collect_vec();
            // What the class says shows in the siblings too.
            let is_granted =
                !self.context.roster.is_one_of_several || served.iter().any(|one| asks(one.used));
            let fault = Fault::new(
                format!("it asks for {what}, and the group's other ALBs are {scheme}"),
                "use another group, or have that set for the Ingresses that are served",
            );
            let asking = self.included.iter().filter(|member| !is_granted && asks(member.used));
            halt_for(
                asking.map(|member| {
                    member.blame(member.place(&field).refusal(fault.clone()), Obstacle::Settings)
                }),
            )
        };
        let other = settled.alb.scheme;
        if other != scheme {
            check(annotation(&keys::SCHEME), format!("an {other} ALB"), &|used| {
                used.alb.scheme == Some(other)
            })?;
        }
        let has_public_nlb =
            settled.frontend_nlb.as_ref().is_some_and(|one| one.nlb.scheme == Scheme::InternetFacing);
        if has_public_nlb && scheme == Scheme::Internal && nlb != Some(Scheme::InternetFacing) {
            check(annotation(&keys::NLB_SCHEME), "a public NLB".to_owned(), &|used| {
                self.asks_for_public_nlb(used)
            })?;
        }
        Ok(())
    }

    fn asks_for_public_nlb(&self, used: &Contribution) -> bool {
        let by_default =
            (used.frontend_nlb.enabled == Some(true)).then_some(self.context.settings.default_scheme);
        used.frontend_nlb.scheme.or(by_default) == Some(Scheme::InternetFacing)
    }

    /// Halts unless each namespace that is served has a member that `asks` for the same, or consents.
    fn ask_every_namespace(
        &self,
        field: Field,
        what: &str,
        asks: impl Fn(&Contribution) -> bool,
        is_involved: impl Fn(&Contribution) -> bool,
    ) -> Result<(), Halt> {
        let agrees = |member: &&Included| {
            asks(member.used)
                || Controls::read(ObjectKind::Ingress, &member.ingress.metadata).allow_replacement
        };
        let agreeing: BTreeSet<_> = self.included.iter().filter(agrees).map(Included::namespace).collect();
        let Some(other) = self.holders().find(|holder| !agreeing.contains(holder.used().namespace())) else {
            return Ok(());
        };
        let fault = Fault::new(
            format!("{what} would publish Ingress {}, whose ALB is internal", other.used().ingress),
            "have a member of each namespace set the same, or use another group",
        );
        Err(self.halt(field, is_involved, fault))
    }
}
