//! The flags for which albatross has no use. They parse, so that a Deployment needs no edit.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::syntax;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Integer,
    Duration,
    Switch,
}

const TWO_MINUTES: &str = "retries wait two minutes at most";

const UNUSED: [(&str, Kind, &str); 8] = [
    ("sync-period", Kind::Duration, "--drift-scan-interval sets the pace of checks"),
    ("targetgroupbinding-requeue-duration", Kind::Duration, "health is polled when it can have changed"),
    ("targetgroupbinding-max-exponential-backoff-delay", Kind::Duration, TWO_MINUTES),
    ("lb-stabilization-monitor-interval", Kind::Duration, "each wait sets its own pace"),
    ("aws-vpc-tag-key", Kind::Text, "all of --aws-vpc-tags must match"),
    ("gateway-class-max-concurrent-reconciles", Kind::Integer, "all GatewayClasses are checked together"),
    ("globalaccelerator-max-exponential-backoff-delay", Kind::Duration, TWO_MINUTES),
    ("allow-unsupported", Kind::Switch, "every feature of upstream is served"),
];

/// A notice for each such flag that was given.
#[derive(Clone, Debug)]
pub struct UnusedFlags(pub Vec<String>);

impl Args for UnusedFlags {
    fn augment_args(command: Command) -> Command {
        command.next_help_heading("Accepted without effect").args(UNUSED.map(|(name, kind, reason)| {
            let arg = Arg::new(name).long(name).help(reason);
            match kind {
                Kind::Text => arg.value_name("TEXT"),
                Kind::Integer => arg.value_name("INT").value_parser(syntax::integer),
                Kind::Switch => arg.value_parser(clap::value_parser!(bool)),
                Kind::Duration => arg.value_name("DURATION").value_parser(syntax::duration),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for UnusedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = UNUSED.iter().filter(|(name, ..)| matches.contains_id(name));
        Ok(Self(given.map(|(name, _, reason)| format!("--{name} has no effect: {reason}")).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
