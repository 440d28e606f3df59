//! IAM policies and assumed roles.

use aws_sim::Policy;
use serde_json::json;

use crate::scene::*;

const CLUSTER: &str = "elbv2.k8s.aws/cluster";

fn tagged<'a>(mut form: Vec<(&'a str, &'a str)>, key: &'a str, value: &'a str) -> Vec<(&'a str, &'a str)> {
    form.extend([("Tags.member.1.Key", key), ("Tags.member.1.Value", value)]);
    form
}

#[tokio::test]
async fn upstreams_policy_wants_the_cluster_tag_at_creation_and_never_again() {
    let scene = Scene::new();
    scene.configure(|settings| settings.policy = Policy::Upstream);
    let (status, denial) = scene.post("key", ELB, &scene.group_form("bare")).await.unwrap();
    assert_eq!(status, 403);
    assert!(denial.contains("not authorized to perform: elasticloadbalancing:CreateTargetGroup"), "{denial}");
    assert_eq!(scene.code(ELB, &tagged(scene.group_form("ours"), CLUSTER, "any")).await, "ok");

    let (ours, foreign) = (scene.snapshot().target_groups[0].arn.clone(), scene.group("foreign", json!({})));
    for (arn, key, code) in
        [(&ours, "team", "ok"), (&ours, CLUSTER, "AccessDenied"), (&foreign, "team", "AccessDenied")]
    {
        let form = tagged(vec![("Action", "AddTags"), ("ResourceArns.member.1", arn)], key, "x");
        assert_eq!(scene.code(ELB, &form).await, code, "{key} on {arn}");
    }
    let delete = [("Action", "DeleteSecurityGroup"), ("GroupId", &scene.front_group)];
    assert_eq!(scene.code(EC2, &delete).await, "UnauthorizedOperation");
    assert_eq!(scene.code(EC2, &[("Action", "DescribeRouteTables")]).await, "ok");
}

#[tokio::test]
async fn kops_wants_its_own_tag_with_the_clusters_name() {
    let scene = Scene::new();
    scene.configure(|settings| settings.policy = Policy::Kops { cluster: "prod".into() });
    let cases = [
        (CLUSTER, "prod", "AccessDenied"),
        ("KubernetesCluster", "test", "AccessDenied"),
        ("KubernetesCluster", "prod", "ok"),
    ];
    for (key, value, code) in cases {
        assert_eq!(
            scene.code(ELB, &tagged(scene.group_form("web"), key, value)).await,
            code,
            "{key}={value}"
        );
    }
    assert_eq!(scene.code(EC2, &[("Action", "DescribeRouteTables")]).await, "UnauthorizedOperation");
}

#[tokio::test]
async fn another_accounts_target_group_needs_its_role_and_external_id() {
    let scene = Scene::new();
    let group = scene.group("theirs", json!({}));
    let role = scene.add_role("partner", Some("word"), std::slice::from_ref(&group));
    let assume = async |external_id| {
        let form = [
            ("Action", "AssumeRole"),
            ("RoleArn", &role),
            ("RoleSessionName", "test"),
            ("ExternalId", external_id),
        ];
        scene.post("key", "2011-06-15", &form).await.unwrap()
    };
    assert_eq!(assume("wrong").await.0, 403);
    let (_, granted) = assume("word").await;

    let health = [("Action", "DescribeTargetHealth"), ("TargetGroupArn", &group)];
    assert_eq!(scene.code(ELB, &health).await, "TargetGroupNotFound");
    assert_eq!(scene.post(element(&granted, "AccessKeyId").unwrap(), ELB, &health).await.unwrap().0, 200);
    assert_eq!(scene.calls().pop().unwrap().role, Some(role));
}
