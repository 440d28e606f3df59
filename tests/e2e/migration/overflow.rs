//! What upstream does with a group that has outgrown one ALB. docs/sharing.md and `plan` tell users this.

use super::takeover::{hand_over, writes_of};
use super::upstream_for;
use crate::harness::*;
use crate::sharing::{site, small_albs};

#[tokio::test]
#[ignore = "needs upstream's binary in UPSTREAM_CONTROLLER"]
async fn upstream_fills_the_first_alb_and_leaves_the_others_alone() {
    let test = "migration::overflow::upstream_fills_the_first_alb_and_leaves_the_others_alone";
    let Some(upstream) = upstream_for(test).await else { return };
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true")]).await;
    let (first, second) = (world.join(site("z", 4)).await, world.join(site("a", 4)).await);
    let (ours, theirs) = (must(Release::chart(&json!({}))), must(Release::upstream()));
    let leader = hand_over(&world, &ours, &theirs, upstream, &[]).await;

    assert!(writes_of(&world, &leader).iter().any(|call| call.error.as_deref() == Some("TooManyRules")));
    assert!(!writes_of(&world, &leader).iter().any(|call| call.mentions(&world.load_balancer(&second).arn)));
    world.serves(&second, "http://a.example.com/3", "web").await;
    assert_eq!(
        (world.hostname("ingress/z").await, world.hostname("ingress/a").await),
        (first.clone(), second)
    );
    world.serves(&first, "http://z.example.com/3", "web").await;
    world.warning("ingress/z", "too many attached").await;
}
