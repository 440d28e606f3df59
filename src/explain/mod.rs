//! `albatross explain`: where one request goes, by the manifests or by what is live.

mod live;
mod request;
mod text;
mod topology;
mod trace;

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use albatross_model::Settings;

use self::request::{Destination, Request};
use self::topology::Topology;
use self::trace::Trace;
use crate::deployment;
use crate::flags::Flags;
use crate::manifests::{self, Gravity};
use crate::render::offline;
use crate::terminal::{self, Format, printable};

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Such as https://shop.example.com/cart?page=2, or tcp://HOST:PORT, tls://HOST:PORT or udp://HOST:PORT
    #[arg(required_unless_present = "paths")]
    url: Option<Destination>,
    #[arg(short = 'X', long, default_value = "GET")]
    method: String,
    /// A request header, as 'Name: value'; repeat for more
    #[arg(short = 'H', long = "header", value_name = "HEADER", value_parser = request::header)]
    headers: Vec<(String, String)>,
    /// The client's IP address
    #[arg(long, value_name = "ADDRESS")]
    source: Option<IpAddr>,
    /// Work offline, on these manifests: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    surroundings: offline::Surroundings,
    #[command(flatten)]
    deployment: deployment::Choice,
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

impl Args {
    /// Where the controller's flags may come from. Offline, from nowhere.
    pub fn deployment(&self) -> Option<&deployment::Choice> {
        self.paths.is_empty().then_some(&self.deployment)
    }

    /// `-f` takes all the words after it, so a URL that follows it is the last of those.
    fn url_and_paths(&self) -> anyhow::Result<(Destination, &[PathBuf])> {
        match (&self.url, self.paths.as_slice()) {
            (Some(url), paths) => Ok((url.clone(), paths)),
            (None, [paths @ .., last]) if !paths.is_empty() && !last.exists() => {
                let url = last.to_string_lossy();
                Ok((url.parse().map_err(|cause| anyhow::anyhow!("the URL {url}: {cause}"))?, paths))
            }
            (None, _) => anyhow::bail!("explain needs a URL, such as https://shop.example.com/cart"),
        }
    }
}

pub fn run(args: &Args, flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    let (url, paths) = args.url_and_paths()?;
    let request = Request::new(url, &args.method, &args.headers, args.source);
    let traces = if paths.is_empty() {
        tokio::runtime::Runtime::new()?.block_on(live::explain(flags, settings, &request))?
    } else {
        let (stacks, mut diagnostics) = offline::build(paths, &args.surroundings, &settings);
        // Placeholders change no route.
        diagnostics.retain(|one| one.gravity > Gravity::Note || one.place.is_some());
        let code = manifests::report(&diagnostics);
        if manifests::gravest(&diagnostics) == Gravity::Unreadable {
            return Ok(code);
        }
        trace::trace(&stacks.iter().map(Topology::of_model).collect::<Vec<_>>(), &request)
    };

    let Destination { host, port, .. } = &request.destination;
    let is_delivered = traces.iter().any(Trace::is_delivered);
    terminal::emit(&match args.output {
        Format::Json => {
            terminal::json_line(&serde_json::json!({ "delivered": is_delivered, "loadBalancers": traces }))?
        }
        Format::Text if traces.is_empty() => {
            format!("no load balancer serves {} on port {port}\n", printable(host))
        }
        Format::Text => {
            traces.iter().map(|trace| text::outline(trace, &request)).collect::<Vec<_>>().join("\n")
        }
    })?;
    if traces.len() > 1 {
        let count = traces.len();
        terminal::diagnose(&format!(
            "note: {count} load balancers fit; DNS decides which one {} means",
            printable(host)
        ));
    }
    Ok(if is_delivered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
