//! Capacity reservations. They are provisioned at once.

use serde_json::{Value, json};

use super::INVALID;
use super::balancer::ByArn;
use crate::api::{Context, request};
use crate::error::{Result, require};

request!(Minimum { capacity_units: Option<usize> });
request!(Modify {
    load_balancer_arn: String,
    minimum_load_balancer_capacity: Option<Minimum>,
    #[serde(default)]
    reset_capacity_reservation: bool,
});

pub(super) fn modify(cx: &mut Context, request: Modify) -> Result<Value> {
    let arn = request.load_balancer_arn;
    let balancer = cx.account.load_balancer(&arn)?;
    let units = request.minimum_load_balancer_capacity.and_then(|it| it.capacity_units);
    require!(
        units.is_some() != request.reset_capacity_reservation,
        INVALID,
        "Either set or reset the capacity"
    );
    if let Some(units) = units {
        require!(
            cx.now >= balancer.active_at,
            "PriorRequestNotComplete",
            "The load balancer is still provisioning"
        );
        require!(units >= 100, INVALID, "The minimum capacity '{units}' must be at least '100'");
        let others = cx.account.load_balancers.values().filter(|it| it.arn != arn);
        require!(
            units.saturating_add(others.filter_map(|it| it.capacity_units).sum())
                <= cx.settings.quotas.capacity_units,
            "CapacityUnitsLimitExceeded",
            "The reservation exceeds the capacity units of the account"
        );
    }
    cx.account.load_balancer_mut(&arn)?.capacity_units = units;
    describe(cx, ByArn { load_balancer_arn: arn })
}

pub(super) fn describe(cx: &mut Context, request: ByArn) -> Result<Value> {
    let balancer = cx.account.load_balancer(&request.load_balancer_arn)?;
    let zones = balancer.capacity_units.iter().flat_map(|&units| {
        let share = units as f64 / balancer.subnets.len() as f64;
        balancer.subnets.keys().map(move |zone| {
            json!({
                "AvailabilityZone": zone,
                "EffectiveCapacityUnits": share,
                "State": { "Code": "provisioned" },
            })
        })
    });
    Ok(json!({
        "DecreaseRequestsRemaining": 2,
        "MinimumLoadBalancerCapacity": balancer.capacity_units.map(|units| json!({ "CapacityUnits": units })),
        "CapacityReservationState": zones.collect::<Value>(),
    }))
}
