//! A scene that is built once, and put back in order before each controller takes it over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_sim::{Service, Throttle};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sandbox::{
    CONTROLLER_NAMESPACE, ControlPlane, Controller, Launch, Program, Release, Sandbox, project_file, text,
};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Phase, Pod};
use crate::ledger::{READ_LATENCY, WRITE_LATENCY, poll};
use crate::scene::{App, PODS_PER_APP, Scene};

const LEASE: &str = "aws-load-balancer-controller-leader";
const LONGEST_CONVERGENCE: Duration = Duration::from_secs(60 * 60);
const REQUESTS_AT_ONCE: usize = 16;

pub struct Stage {
    pub scene: Scene,
    pub sandbox: Sandbox,
    pub fleet: Fleet,
    /// albatross with its default flags.
    pub albatross: Launch,
    /// The Pods of the scene's apps.
    pods: Mutex<BTreeMap<App, Vec<Pod>>>,
    /// The one path that each app is to have.
    paths: Mutex<BTreeMap<App, String>>,
    /// What measures have added.
    extras: Mutex<(Vec<App>, Vec<Pod>)>,
    serial: AtomicUsize,
}

impl Stage {
    pub async fn build(scene: Scene, albatross: Program) -> Result<Self> {
        let sandbox =
            Sandbox::start_wider(Arc::new(ControlPlane::start().await?), 0, scene.pod_blocks()).await?;
        sandbox.aws.configure(|settings| {
            settings.quotas.load_balancers = 2000;
            settings.quotas.target_groups = 50_000;
        });
        for index in 0..scene.strangers() {
            let group = json!({
                "Name": format!("stranger-{index}"), "Protocol": "HTTP", "Port": 80, "TargetType": "ip",
                "VpcId": sandbox.network.vpc_id, "Tags": [{"Key": "owner", "Value": "stranger"}],
            });
            sandbox.aws.call(Service::Elb, "CreateTargetGroup", group)?;
        }
        // With no replica running, a webhook would refuse the edits that are made at a restart.
        let mut albatross =
            sandbox.install(&Release::chart(&json!({}))?.without_webhooks(), albatross).await?;
        albatross.env.extend(image_variables()?);
        let fleet = Fleet::start(&sandbox, scene).await?;

        if scene == Scene::Gateways {
            sandbox.cluster.install_gateway_crds().await?;
        }
        apply_all(&sandbox, scene.gateways().into_iter()).await?;

        let apps = scene.apps();
        let namespaces: BTreeSet<_> = apps.iter().map(|app| &app.namespace).collect();
        let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        apply_all(&sandbox, namespaces.into_iter().map(namespace)).await?;
        let mut pods = BTreeMap::new();
        for app in &apps {
            pods.insert(app.clone(), (0..PODS_PER_APP).map(|_| fleet.pod(app)).collect::<Result<Vec<_>>>()?);
        }
        fleet.set(&pods.values().flatten().cloned().collect::<Vec<_>>(), Phase::Ready).await?;
        apply_all(&sandbox, apps.iter().map(App::service)).await?;
        apply_all(&sandbox, apps.iter().map(|app| app.routing(&["/first"]))).await?;

        let paths = Mutex::new(apps.into_iter().map(|app| (app, "/first".to_owned())).collect());
        let (pods, extras, serial) = (Mutex::new(pods), Mutex::default(), AtomicUsize::new(0));
        Ok(Self { scene, sandbox, fleet, albatross, pods, paths, extras, serial })
    }

    /// Stops every replica, removes what measures have added, and has albatross converge the scene
    /// with no limit and no latency. No controller runs afterwards, and nobody holds the lease.
    pub async fn reset(&self) -> Result<()> {
        self.clear_replicas().await?;
        self.sandbox.aws.configure(|settings| {
            (settings.read_latency, settings.write_latency) = (Duration::ZERO, Duration::ZERO);
            (settings.throttle, settings.provisioning) = (Throttle::Off, Duration::ZERO);
        });
        let (apps, pods) = std::mem::take(&mut *self.extras.lock());
        self.fleet.set(&pods, Phase::Gone).await?;
        for app in apps {
            if self.sandbox.cluster.get(&app.routing_name()).await?.is_some() {
                self.sandbox.cluster.delete(&app.routing_name()).await?;
            }
            self.sandbox.cluster.delete(&format!("service/{}/{}", app.namespace, app.name)).await?;
        }

        let mut launch = self.albatross.clone();
        launch.args.push("--aws-api-throttle=Elastic Load Balancing v2:.*=9999:9999,EC2:.*=9999:9999".into());
        launch.args.extend(["--aws-read-lag=1s".into(), "--drift-scan-interval=0".into()]);
        let seeder = self.sandbox.run(&launch)?;
        seeder.ready().await?;
        let is_converged = async || Ok(self.check().is_ok());
        poll(LONGEST_CONVERGENCE, Duration::from_millis(200) * self.scene.blocks() as u32, is_converged)
            .await?;
        self.check()
            .with_context(|| format!("the scene has not converged:\n{}", seeder.process.log_tail(10)))?;
        // Long enough for the checkpoints, which wait for targets to be still.
        seeder.settled(Duration::from_secs(4), LONGEST_CONVERGENCE).await?;
        self.clear_replicas().await
    }

    /// Whether AWS holds the scene and nothing else.
    fn check(&self) -> Result<()> {
        let account = self.sandbox.aws.snapshot();
        let paths = self.paths.lock();
        ensure!(account.load_balancers.len() == self.scene.load_balancers(), "load balancers differ");
        ensure!(account.target_groups.len() == paths.len() + self.scene.strangers(), "target groups differ");
        let rules = account.load_balancers.iter().flat_map(|one| &one.listeners).flat_map(|one| &one.rules);
        let rules: Vec<_> = rules.map(|rule| json!(rule.conditions).to_string()).collect();
        let host_of =
            |rule: &str| rule.split('"').find(|word| word.ends_with(".example.com")).map(str::to_owned);
        let by_host: BTreeMap<_, _> = rules.iter().filter_map(|rule| Some((host_of(rule)?, rule))).collect();
        let is_routed = |(app, path): (&App, &String)| {
            by_host.get(&app.host()).is_some_and(|rule| rule.contains(&format!("\"{path}\"")))
        };
        ensure!(rules.len() == paths.len() && paths.iter().all(is_routed), "rules differ");
        let targets = account.target_groups.iter().flat_map(|group| group.healthy());
        let targets: BTreeSet<_> = targets.map(|target| target.id.clone()).collect();
        let pods = self.pods.lock().values().flatten().map(|pod| pod.address.to_string()).collect();
        ensure!(targets == pods, "targets differ");
        Ok(())
    }

    /// Kills every replica, and frees the lease.
    pub async fn clear_replicas(&self) -> Result<()> {
        self.sandbox.replicas().iter().for_each(|replica: &Arc<Controller>| replica.kill());
        let lease = format!("lease/{CONTROLLER_NAMESPACE}/{LEASE}");
        if self.sandbox.cluster.get(&lease).await?.is_some() {
            self.sandbox.cluster.delete(&lease).await?;
        }
        Ok(())
    }

    /// Turns on latency and these limits.
    pub fn slow_down(&self, throttle: Throttle) {
        self.sandbox.aws.configure(|settings| {
            (settings.read_latency, settings.write_latency) = (READ_LATENCY, WRITE_LATENCY);
            settings.throttle = throttle;
        });
    }

    /// A word that is not part of any other.
    pub fn unique(&self) -> String {
        format!("n{:05}", self.serial.fetch_add(1, Ordering::Relaxed))
    }

    /// Changes the path of an app, and returns the new one.
    pub async fn change_path(&self, app: &App) -> Result<String> {
        let path = format!("/{}", self.unique());
        self.paths.lock().insert(app.clone(), path.clone());
        self.sandbox.cluster.apply(app.routing(&[&path])).await?;
        Ok(path)
    }

    pub fn path_of(&self, app: &App) -> String {
        self.paths.lock().get(app).cloned().unwrap_or_default()
    }

    /// One more Pod for an app, until the next reset. The cluster does not know it yet.
    pub fn extra_pod(&self, app: &App) -> Result<Pod> {
        let pod = self.fleet.pod(app)?;
        self.extras.lock().1.push(pod.clone());
        Ok(pod)
    }

    /// A Service with ready Pods and no Ingress or route yet, until the next reset. It sorts last in its group.
    pub async fn extra_app(&self, group: &str) -> Result<(App, Vec<Pod>)> {
        let namespace = self.scene.apps().pop().map(|app| app.namespace).unwrap_or_default();
        // Ingresses sort by name, and routes by the length of their host. Upstream retags every rule that moves.
        let (name, group) = (self.unique(), Some(group.to_owned()));
        let app = App { scene: self.scene, namespace, name, group };
        self.extras.lock().0.push(app.clone());
        let pods = (0..PODS_PER_APP).map(|_| self.extra_pod(&app)).collect::<Result<Vec<_>>>()?;
        self.fleet.set(&pods, Phase::Ready).await?;
        self.sandbox.cluster.apply(app.service()).await?;
        Ok((app, pods))
    }

    /// Gives an app new Pods. Returns the old ones and the new, of which the cluster does not know yet.
    pub fn replace_pods(&self, app: &App) -> Result<(Vec<Pod>, Vec<Pod>)> {
        let new = (0..PODS_PER_APP).map(|_| self.fleet.pod(app)).collect::<Result<Vec<_>>>()?;
        Ok((self.pods.lock().insert(app.clone(), new.clone()).unwrap_or_default(), new))
    }

    /// The readiness gate of each Service's Pods, as the webhook would inject it.
    pub async fn gates(&self) -> Result<BTreeMap<String, String>> {
        let gate = |binding: &Value| {
            let gate = format!("target-health.elbv2.k8s.aws/{}", text(&binding["metadata"]["name"]));
            (text(&binding["spec"]["serviceRef"]["name"]).to_owned(), gate)
        };
        Ok(self.sandbox.cluster.list("tgb").await?.iter().map(gate).collect())
    }
}

/// The variables that albatross's image sets.
fn image_variables() -> Result<Vec<(String, String)>> {
    let file = std::fs::read_to_string(project_file("Dockerfile"))?;
    let last_stage = file.rsplit("\nFROM ").next().unwrap_or_default();
    let pairs = last_stage.lines().filter_map(|line| line.strip_prefix("ENV ")?.split_once('='));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

async fn apply_all(sandbox: &Sandbox, objects: impl Iterator<Item = Value>) -> Result<()> {
    let applied = stream::iter(objects).map(|object| sandbox.cluster.apply(object));
    applied.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}
