//! Shows any test's scene to upstream, to learn whether it would have built something else.

use std::io::Write;
use std::time::Duration;

use super::*;

impl World {
    /// With `UPSTREAM_REVIEW` set, lets upstream make one pass and prints its writes. They are not judged,
    /// since some scenes exist to show a difference. No replica may be running.
    pub(super) async fn let_upstream_review(&self) {
        let wanted = std::env::var_os("UPSTREAM_REVIEW").is_some();
        let Some(upstream) = Program::upstream().filter(|_| wanted) else { return };
        let launch = self.install_beside(upstream).await;

        let mut webhooks = self.list("MutatingWebhookConfiguration").await;
        webhooks.extend(self.list("ValidatingWebhookConfiguration").await);
        for configuration in &mut webhooks {
            self.delete(&name_of(configuration)).await;
            configuration["metadata"] = json!({"name": configuration["metadata"]["name"]});
        }
        // Upstream skips a binding whose checkpoint matches.
        for binding in self.list("tgb").await {
            self.annotate(&name_of(&binding), "elbv2.k8s.aws/checkpoint", None).await;
        }

        let mark = self.aws.mark();
        let reviewer = must(self.run(&launch));
        must(reviewer.ready().await);
        // An object that upstream refuses is retried for ever, so it may never settle.
        let _ = reviewer.settled(Duration::from_secs(2), Duration::from_secs(15)).await;
        reviewer.kill();
        self.apply(json!(webhooks)).await;

        let (test, writes) = (std::thread::current(), self.aws.writes_since(mark));
        let reads = self.aws.mark() - mark - writes.len();
        let mut report =
            format!("upstream on {}: {reads} reads, {} writes\n", test.name().unwrap(), writes.len());
        report.extend(writes.iter().map(|call| format!("  wrote {call}\n")));
        let refusal = reviewer.log_entries().into_iter().find(|entry| entry["level"] == "error");
        report.extend(refusal.map(|entry| format!("  logged {}\n", entry["error"])));
        std::io::stderr().write_all(report.as_bytes()).unwrap();
    }

    /// Gives upstream its rights, and those of the test's flags that it has too.
    async fn install_beside(&self, upstream: Program) -> Launch {
        assert!(must(is_isolated()), "UPSTREAM_REVIEW needs a network namespace with only loopback");
        let mut help = must(loopback_command(upstream.binary(), &self.aws.endpoint()));
        help.arg("--help");
        let usage = Ran::of(help).await.stderr;
        let is_known = |arg: &String| usage.contains(&format!("{} ", arg.split('=').next().unwrap()));

        let mut release = must(Release::upstream()).without_webhooks();
        release.objects.retain(|object| object["kind"] != "IngressClass");
        let mut launch = must(self.install(&release, upstream).await);
        launch.args.extend(self.launch().args.into_iter().filter(is_known));
        launch.args.push("--enable-leader-election=false".to_owned());
        launch
    }
}
