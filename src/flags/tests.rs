use std::fmt::Write;
use std::time::Duration;

use albatross_aws::Service;
use albatross_model::{Gate, Tags};
use clap::CommandFactory;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::*;

fn parse(args: &[&str]) -> Result<Flags, clap::Error> {
    Flags::try_parse_from(["albatross"].iter().chain(args))
}

fn settings(args: &[&str]) -> Settings {
    parse(args).unwrap().settings().unwrap()
}

fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

#[test]
fn no_flags_give_the_default_settings_and_no_notice() {
    assert_eq!(settings(&[]), Settings::default());
    assert_eq!(parse(&[]).unwrap().notices(), [""; 0]);
}

#[test]
fn a_boolean_takes_its_value_only_after_an_equals_sign() {
    assert!(settings(&["--delete-orphans"]).delete_orphans);
    assert!(!settings(&["--enable-waf=F"]).enable_waf);
    assert!(settings(&["--enable-waf=0", "--enable-waf=True"]).enable_waf);
    let flags = parse(&["--enable-waf", "false"]).unwrap();
    assert!(flags.settings().unwrap().enable_waf);
    assert!(flags.notices()[0].contains("--flag=false"));
}

#[test]
fn the_last_scalar_wins_and_lists_and_maps_add_up() {
    let settings = settings(&[
        "--cluster-name=a",
        "--cluster-name",
        "-b",
        "--external-managed-tags=x,\"y,z\"",
        "--external-managed-tags= w",
        "--default-tags=one=1,2",
        "--default-tags=a=b=c,\"d=e,f\"",
        "--default-tags=\"a=last\"",
    ]);
    assert_eq!(settings.cluster_name, "-b");
    assert_eq!(settings.external_managed_tags.iter().collect_vec(), [" w", "x", "y,z"]);
    assert_eq!(settings.default_tags, tags(&[("a", "last"), ("d", "e,f"), ("one", "1,2")]));
}

#[test]
fn numbers_and_durations_follow_go() {
    for (text, number) in
        [("0x1F", 31), ("0b11", 3), ("0o17", 15), ("017", 15), ("+1_000", 1000), ("-7", -7), ("0", 0)]
    {
        assert_eq!(syntax::integer(text), Ok(number), "{text}");
    }
    assert_eq!(settings(&["--ingress-max-concurrent-reconciles", "-1"]).ingress_workers, 1);
    let given =
        settings(&["--alb-gateway-max-concurrent-reconciles=5", "--nlb-gateway-max-concurrent-reconciles=7"]);
    assert_eq!((given.alb_gateway_workers, given.nlb_gateway_workers), (5, 7));
    assert_eq!(
        settings(&["--orphan-grace-period=1h1.5s"]).orphan_grace_period,
        Duration::from_millis(3_601_500)
    );
    assert_eq!(settings(&["--drift-scan-interval=0"]).drift_scan_interval, None);
}

#[test]
fn gates_are_trimmed_merged_and_known_by_both_spellings() {
    let gates = settings(&[
        "--feature-gates= NLBSecurityGroup = false ,ALBSingleSubnet=false,",
        "--feature-gates=ALBSingleSubnet=true,EnableTCPUDPListenerType=true",
    ])
    .gates;
    assert!(!gates.is_on(Gate::NLBSecurityGroup));
    assert!(gates.is_on(Gate::ALBSingleSubnet) && gates.is_on(Gate::EnableTCPUDPListener));
}

#[test]
fn aws_flags_reach_the_options() {
    let flags = parse(&[
        "--aws-region=",
        "--aws-vpc-tags=Name=main",
        "--aws-api-endpoints=Elastic Load Balancing v2=http://127.0.0.1:1,Resource Groups Tagging API=http://127.0.0.1:2",
        "--aws-api-throttle=EC2:^(?:Describe|Get)=0.5:3",
    ])
    .unwrap();
    let options = flags.aws.options();
    assert_eq!((options.region, options.vpc_tags), (None, tags(&[("Name", "main")])));
    assert_eq!(options.endpoints, [(Service::Elb, "http://127.0.0.1:1".to_owned())].into());
    let [throttle] = &options.throttles[..] else { panic!("{:?}", options.throttles) };
    assert_eq!((throttle.service, throttle.per_second, throttle.burst), (Service::Ec2, 0.5, 3));
    assert!(throttle.operations.is_match("DescribeVpcs"));
    assert!(flags.notices()[0].contains("\"Resource Groups Tagging API\""));
}

#[test]
fn what_has_no_effect_is_said_once() {
    let args =
        ["--sync-period=1h", "--sync-period=2h", "--feature-gates=EnableRGTAPI=true,ALBGatewayAPI=false"];
    let notices = parse(&args).unwrap().notices();
    assert_eq!(notices.len(), 2, "{notices:?}");
    assert!(notices[0].contains("EnableRGTAPI") && notices[1].contains("--sync-period"));
}

#[test]
fn a_bad_value_is_refused_with_its_flag_and_the_cause() {
    for (arg, cause) in [
        ("--enable-waf=yes", "true or false"),
        ("--aws-max-retries=09", "whole number"),
        ("--aws-max-retries=--1", "whole number"),
        ("--sync-period=10", "unit"),
        ("--sync-period=", "unit"),
        ("--orphan-grace-period=-1h", "negative"),
        ("--default-tags=team", "key=value"),
        ("--default-tags=elbv2.k8s.aws/cluster=x", "remove it"),
        ("--external-managed-tags=ingress.k8s.aws/stack", "remove it"),
        ("--feature-gates=NLBSecurityGroups=true", "the nearest is NLBSecurityGroup"),
        ("--default-target-type=pod", "instance or ip"),
        ("--backend-security-group=web", "sg-"),
        ("--required-secrets-label=team", "key=value"),
        ("--aws-api-throttle=EC2:Describe=0:1", "above zero"),
        ("--aws-api-throttle=EC2:(=1:1", "regular expression"),
        ("--aws-api-endpoints=EC2=localhost", "URL"),
        ("--metrics-bind-addr=8080", "host:port"),
        ("--webhook-bind-port=70000", "65535"),
        ("--self-issued-webhook-cert-lifetime=1s", "20s"),
    ] {
        let message =
            parse(&[arg]).map_or_else(|e| e.to_string(), |flags| flags.settings().unwrap_err().to_string());
        let flag = arg.split_once('=').unwrap().0;
        assert!(message.contains(flag) && message.contains(cause), "{arg}: {message}");
    }
    for clash in [
        ["--default-tags=a=b", "--external-managed-tags=a"],
        ["--enable-backend-security-group=false", "--enable-manage-backend-security-group-rules"],
    ] {
        let message = parse(&clash).unwrap().settings().unwrap_err().to_string();
        assert!(clash.iter().all(|arg| message.contains(arg.split('=').next().unwrap())), "{message}");
    }
}

fn reference() -> String {
    let (command, mut page) = (Flags::command(), String::new());
    let flags = command.get_arguments().filter(|arg| !arg.is_hide_set());
    for (heading, flags) in &flags.chunk_by(|arg| arg.get_help_heading().unwrap()) {
        writeln!(page, "\n## {heading}\n\n| Flag | Value | Default | Meaning |\n|---|---|---|---|").unwrap();
        for flag in flags {
            let default =
                flag.get_default_values().iter().map(|value| format!("`{}`", value.display())).join("");
            let (name, value) = (flag.get_long().unwrap(), flag.get_value_names().unwrap()[0].to_lowercase());
            writeln!(page, "| `--{name}` | {value} | {default} | {} |", flag.get_help().unwrap()).unwrap();
        }
    }
    page.push_str("\n## Feature gates\n\n| Gate | Default | Note |\n|---|---|---|\n");
    for gate in Gate::iter() {
        let notice = parse(&[&format!("--feature-gates={gate}=true")]).unwrap().notices().concat();
        let note =
            notice.split_once(": ").map(|(_, reason)| format!("No effect: {reason}")).unwrap_or_default();
        writeln!(page, "| `{gate}` | `{}` | {note} |", gate.is_on_by_default()).unwrap();
    }
    page
}

#[test]
fn the_manual_lists_every_flag_and_gate() {
    const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 scripts/test --bin albatross flags -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flags.md");
    let page = std::fs::read_to_string(path).unwrap();
    let expected = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    } else {
        assert_eq!(page, expected, "docs/flags.md is out of date; see the comment in it");
    }
}
