//! The agent's container, from its configuration and the Pod's annotations. No I/O.

use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;

use albatross_api::{AgentSpec, DRAIN_SECONDS};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use crate::hooks::pod::drain::{BEHIND_AN_ALB, add_sleep};
use crate::hooks::pod::{annotation, containers, grace_period, has_hook, items, sleep_of};
use crate::review::{Admitted, Request};

pub(super) const NAME: &str = "alb-target-control-agent";
const PREFIX: &str = "elbv2.k8s.aws/alb-target-control-agent-";
/// The user of a Pod that leaves that to its images.
const NOBODY: i64 = 65532;
const LOW_PORTS: &str = "net.ipv4.ip_unprivileged_port_start";

pub(super) fn add(request: &Request, mut spec: AgentSpec) -> Result<Admitted, String> {
    let mut admitted = Admitted::default();
    override_settings(request, &mut spec)?;
    override_resources(request, &mut spec, &mut admitted);
    let port = |address: &str| {
        let port =
            address.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok()).filter(|port| *port > 0);
        port.ok_or_else(|| format!("the agent's address {address:?} has no port from 1 to 65535; correct its ALBTargetControlConfig"))
    };
    let (data, control) = (port(&spec.data_address)?, port(&spec.control_address)?);
    let mut container = json!({
        "name": NAME,
        "image": spec.image,
        "env": variables(&spec),
        "ports": [
            {"name": "data", "containerPort": data, "protocol": "TCP"},
            {"name": "control", "containerPort": control, "protocol": "TCP"},
        ],
        "resources": spec.resources.clone().unwrap_or_default(),
        "securityContext": security_context(request, data.min(control), &mut admitted),
        "volumeMounts": mounts(request, &spec, &mut admitted),
    });
    // The kubelet probes the Pod's own address.
    if !spec.data_address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback()) {
        container["readinessProbe"] = json!({"tcpSocket": {"port": data}});
    }
    let seconds = sleep(request, &mut admitted);
    if seconds > 0 {
        container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": seconds}}});
    }
    admitted.append(&request.object, "/spec/containers", container);
    admitted.insert(&request.object, "/metadata/annotations", &format!("{PREFIX}injected"), "true".into());
    Ok(admitted)
}

/// How long the agent sleeps. Every request passes through it and the application, so neither may stop first.
fn sleep(request: &Request, admitted: &mut Admitted) -> i64 {
    let (all, mut grace) = (containers(request), grace_period(request));
    let has_opted_out = annotation(request, DRAIN_SECONDS).is_some_and(|seconds| seconds.trim() == "0");
    let mut longest = all.iter().filter_map(sleep_of).max();
    if longest.is_none() && !has_opted_out && grace > 0 {
        (longest, grace) = (Some(BEHIND_AN_ALB), add_sleep(request, BEHIND_AN_ALB, true, admitted));
    }
    // Nothing says how long another kind of hook takes.
    let is_open_ended = all.iter().any(|one| has_hook(one) && sleep_of(one).is_none());
    if is_open_ended { grace } else { longest.unwrap_or_default().min(grace) }
}

fn override_settings(request: &Request, spec: &mut AgentSpec) -> Result<(), String> {
    fn read<T: FromStr>(
        request: &Request,
        suffix: &str,
        expected: &str,
        fits: impl Fn(&T) -> bool,
    ) -> Result<Option<T>, String> {
        let parse = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(&fits)
                .ok_or_else(|| format!("annotation {PREFIX}{suffix} = {text:?}: write {expected}"))
        };
        annotation(request, &format!("{PREFIX}{suffix}")).map(parse).transpose()
    }
    let addresses = [
        ("data-address", &mut spec.data_address),
        ("control-address", &mut spec.control_address),
        ("destination-address", &mut spec.destination_address),
    ];
    for (suffix, field) in addresses {
        let address =
            read(request, suffix, "an IP address and a port, such as 0.0.0.0:80", |one: &SocketAddr| {
                one.port() > 0
            })?;
        address.into_iter().for_each(|address| *field = address.to_string());
    }
    let texts = [
        ("tls-cert-path", &mut spec.tls_cert_path),
        ("tls-key-path", &mut spec.tls_key_path),
        ("tls-security-policy", &mut spec.tls_security_policy),
    ];
    for (suffix, field) in texts {
        *field = read(request, suffix, "text", |_| true)?
            .or(field.take())
            .filter(|text: &String| !text.is_empty());
    }
    read(request, "image", "an image", |image: &String| !image.is_empty())?
        .into_iter()
        .for_each(|image| spec.image = image);
    let most = read(request, "max-concurrency", "a number from 0 to 1000", |most| (0..=1000).contains(most))?;
    spec.max_concurrency = most.unwrap_or(spec.max_concurrency);
    spec.protocol_version =
        read(request, "protocol-version", "HTTP1, HTTP2 or GRPC", |_| true)?.or(spec.protocol_version);
    spec.rust_log = read(request, "rust-log", "debug, info or error", |_| true)?.or(spec.rust_log);
    Ok(())
}

/// Upstream ignores a value that is no quantity, so Pods that have one must still start.
fn override_resources(request: &Request, spec: &mut AgentSpec, admitted: &mut Admitted) {
    let is_quantity = |text: &str| {
        let (number, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let is_exponent = unit.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i8>().is_ok());
        number.parse::<f64>().is_ok()
            && (is_exponent || " n u m k M G T P E Ki Mi Gi Ti Pi Ei".split(' ').any(|known| known == unit))
    };
    for (resource, bound) in
        ["cpu", "memory"].into_iter().flat_map(|resource| [(resource, "request"), (resource, "limit")])
    {
        let key = format!("{PREFIX}{resource}-{bound}");
        match annotation(request, &key).map(str::trim) {
            Some(text) if is_quantity(text) => {
                let resources = spec.resources.get_or_insert_default();
                let all = if bound == "limit" { &mut resources.limits } else { &mut resources.requests };
                all.insert(resource.to_owned(), IntOrString::String(text.to_owned()));
            }
            Some(text) => admitted.warnings.push(format!(
                "annotation {key} = {text:?} is ignored; write a quantity, such as 100m or 64Mi"
            )),
            None => {}
        }
    }
}

fn variables(spec: &AgentSpec) -> Vec<Value> {
    let all = [
        ("TARGET_CONTROL_DATA_ADDRESS", Some(spec.data_address.clone())),
        ("TARGET_CONTROL_CONTROL_ADDRESS", Some(spec.control_address.clone())),
        ("TARGET_CONTROL_DESTINATION_ADDRESS", Some(spec.destination_address.clone())),
        ("TARGET_CONTROL_MAX_CONCURRENCY", Some(spec.max_concurrency.to_string())),
        ("TARGET_CONTROL_TLS_CERT_PATH", spec.tls_cert_path.clone()),
        ("TARGET_CONTROL_TLS_KEY_PATH", spec.tls_key_path.clone()),
        ("TARGET_CONTROL_TLS_SECURITY_POLICY", spec.tls_security_policy.clone()),
        ("TARGET_CONTROL_PROTOCOL_VERSION", spec.protocol_version.map(|it| it.to_string())),
        ("RUST_LOG", spec.rust_log.map(|it| it.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some(json!({"name": name, "value": value?}))).collect()
}

/// What the `restricted` Pod Security level asks, if the Pod runs as a user other than root. Otherwise the image's own
/// user stays, who may be the only one that can read its key. Such a user needs a sysctl for a port below 1024.
fn security_context(request: &Request, lowest_port: u16, admitted: &mut Admitted) -> Value {
    let (pod, is_low) = (&request.object["spec"], lowest_port < 1024);
    let (of_pod, own) =
        (&pod["securityContext"], || containers(request).iter().map(|one| &one["securityContext"]));
    let is_non_root = of_pod["runAsNonRoot"] == true || own().all(|context| context["runAsNonRoot"] == true);
    // A Pod on the node's network can set no sysctl, and is not restricted anyway.
    if !is_non_root || pod["hostNetwork"] == true {
        return json!({});
    }
    let user = [of_pod]
        .into_iter()
        .chain(own())
        .find_map(|context| context["runAsUser"].as_i64().filter(|user| *user != 0));
    let mut context = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true, "runAsUser": user.unwrap_or(NOBODY),
    });
    if of_pod["seccompProfile"].is_null() {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    let mut sysctls = items(&of_pod["sysctls"]).to_vec();
    if is_low && !sysctls.iter().any(|one| one["name"] == LOW_PORTS) {
        sysctls.push(json!({"name": LOW_PORTS, "value": "0"}));
        admitted.insert(&request.object, "/spec/securityContext", "sysctls", sysctls.into());
    }
    context
}

/// The mounts of the Pod's own containers that have the certificate and its key.
fn mounts(request: &Request, spec: &AgentSpec, admitted: &mut Admitted) -> Vec<Value> {
    // Another kind of volume could hide the files of the agent's image.
    let may_hold_keys = |mount: &&Value| {
        let volume =
            items(&request.object["spec"]["volumes"]).iter().find(|one| one["name"] == mount["name"]);
        mount["subPathExpr"].is_null()
            && volume
                .is_some_and(|one| ["secret", "projected", "csi"].iter().any(|kind| one[kind].is_object()))
    };
    let mut mounts = Vec::new();
    for path in spec.tls_cert_path.iter().chain(&spec.tls_key_path) {
        let all = containers(request).iter().flat_map(|one| items(&one["volumeMounts"]));
        let holding = all.filter(may_hold_keys).filter_map(|mount| {
            Some((mount["mountPath"].as_str().filter(|at| Path::new(path).starts_with(at))?, mount))
        });
        let Some((at, found)) = holding.max_by_key(|(at, _)| at.len()) else {
            admitted.warnings.push(format!("the target control agent finds {path:?} only if its image has it; mount a Secret there in one of the Pod's containers"));
            continue;
        };
        let mut mount = json!({"name": found["name"], "mountPath": at, "readOnly": true});
        if found["subPath"].is_string() {
            mount["subPath"] = found["subPath"].clone();
        }
        if !mounts.contains(&mount) {
            mounts.push(mount);
        }
    }
    mounts
}
