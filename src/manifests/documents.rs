//! Splits a source into documents and parses each, so that one syntax error does not hide the next.

use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, Location, NonFiniteFloatPolicy, Options, UserMessageFormatter,
};

use super::node::Node;
use super::{Diagnostic, Place, Source};

const MAX_DEPTH: usize = 64;
/// This and the next hold for a file once its aliases are expanded.
const MAX_NODES: usize = 1_000_000;
const MAX_TEXT_MIB: usize = 64;
/// How many nodes the aliases of one document may stand for.
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_SYNTAX_ERRORS: usize = 50;

/// The documents of a source that are not empty. Nothing is read past a limit.
pub fn parse(source: &Arc<Source>) -> Vec<Result<Node, Diagnostic>> {
    let (mut documents, mut errors) = (Vec::new(), 0);
    let (mut nodes_left, mut bytes_left) = (MAX_NODES, MAX_TEXT_MIB << 20);
    for range in json_values(&source.text).unwrap_or_else(|| yaml_documents(&source.text)) {
        let text = source.text.get(range.clone()).unwrap_or_default();
        match serde_saphyr::from_multiple_with_options::<Node>(text, options(nodes_left, bytes_left)) {
            Ok(parsed) => documents.extend(parsed.into_iter().map(|mut node| {
                let (nodes, bytes) = node.shift_and_weigh(range.start);
                (nodes_left, bytes_left) =
                    (nodes_left.saturating_sub(nodes), bytes_left.saturating_sub(bytes));
                Ok(node)
            })),
            Err(error) => {
                let at = range.start + error.location().map_or(0, |location| offset_in(text, location));
                let span = at..at;
                let place = Place { source: source.clone(), span, secret: declares_secret(text) };
                if let Some(limit) = broken_limit(&error) {
                    documents.push(Err(Diagnostic::unreadable(limit).at(place)));
                    break;
                }
                documents.push(Err(syntax_error(&error, place)));
                errors += 1;
                if errors == MAX_SYNTAX_ERRORS {
                    let message =
                        format!("{} is not read past {MAX_SYNTAX_ERRORS} syntax errors", source.name);
                    documents.push(Err(Diagnostic::unreadable(message)));
                    break;
                }
            }
        }
    }
    documents
}

/// The scanner's errors have a line and a column, but no offset in bytes.
fn offset_in(text: &str, location: Location) -> usize {
    let before = |number: u64| (number as usize).saturating_sub(1);
    let line: usize = text.split_inclusive('\n').take(before(location.line())).map(str::len).sum();
    let rest = text.get(line..).unwrap_or_default().chars();
    let column: usize = rest.take(before(location.column())).map(char::len_utf8).sum();
    (line + column).min(text.trim_end().len())
}

fn options(nodes: usize, bytes: usize) -> Options {
    let mut options = Options::default();
    options.with_snippet = false;
    options.emit_comments = false;
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    // Kubernetes reads YAML 1.1.
    options.legacy_octal_numbers = true;
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    let budget = options.budget.get_or_insert_default();
    budget.max_depth = MAX_DEPTH;
    // The scanner looks this far ahead for a key; a lower limit would trip first, with a vaguer error.
    budget.flow_nesting_limit = budget.simple_key_max_lookahead + 2 * MAX_DEPTH;
    budget.max_nodes = nodes;
    budget.max_total_scalar_bytes = bytes;
    budget.max_events = usize::MAX;
    budget.enforce_alias_anchor_ratio = false;
    options
}

/// The values of a stream of JSON, such as `jq` writes. Unset if the text is not one.
fn json_values(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut ranges = Vec::new();
    let mut start = 0;
    while let Some(value) = values.next() {
        value.ok()?;
        ranges.push(start..values.byte_offset());
        start = values.byte_offset();
    }
    Some(ranges)
}

/// Cuts the text before each `---`, which YAML allows nowhere else at the start of a line.
fn yaml_documents(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let (mut start, mut at, mut after_directive) = (0, 0, false);
    for line in text.split_inclusive('\n') {
        let is_marker = line.strip_prefix("---").is_some_and(|rest| rest.starts_with(char::is_whitespace));
        let is_directive = line.starts_with('%');
        if (is_marker || is_directive) && !after_directive {
            ranges.push(start..at);
            start = at;
        }
        after_directive = is_directive || (after_directive && !is_marker);
        at += line.len();
    }
    ranges.push(start..at);
    ranges
}

/// Whether text that cannot be parsed says `kind: Secret` somewhere, however it is quoted.
fn declares_secret(text: &str) -> bool {
    let is_filler = |character: char| character.is_whitespace() || "\"':".contains(character);
    text.split("kind").skip(1).any(|rest| rest.trim_start_matches(is_filler).starts_with("Secret"))
}

fn broken_limit(error: &Error) -> Option<String> {
    let too_deep = || format!("lists and mappings are nested over the limit of {MAX_DEPTH} levels");
    let too_aliased =
        || format!("the aliases of a document expand past the limit of {MAX_ALIASED_NODES} nodes");
    Some(match error {
        Error::AliasError { error, .. } => return broken_limit(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("the file is over the limit of {MAX_NODES} keys and values")
        }
        Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            format!("the file's aliases expand past the limit of {MAX_TEXT_MIB} MiB")
        }
        Error::Budget { .. } => error.render_with_formatter(&UserMessageFormatter),
        Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => too_aliased(),
        _ => return None,
    })
}

fn syntax_error(error: &Error, place: Place) -> Diagnostic {
    // The parser often notices a line late.
    let line = place.source.lines_around(&place.span);
    let near = place.source.text.get(place.source.lines_around(&(line.start.saturating_sub(1)..line.end)));
    let near = near.unwrap_or_default();
    let begins = |mark: &str| near.lines().any(|line| line.trim_start_matches(' ').starts_with(mark));
    let hints = [
        (near.contains("{{"), "this looks like a template: pass the output of `helm template` instead"),
        (begins("```"), "remove the Markdown fences"),
        (near.contains('\u{a0}'), "this line or the one above has a no-break space: retype its spaces"),
        (begins("\t"), "indent with spaces, not tabs"),
        (begins("//"), "remove the // comment, which neither JSON nor YAML has"),
    ];
    let fix = hints.into_iter().find_map(|(applies, hint)| applies.then_some(hint));
    // The parser's wording can quote the text, and its position counts from the document's start.
    let cause = serde_saphyr::MessageFormatter::format_message(&UserMessageFormatter, error);
    let message =
        if place.secret { "invalid YAML in a Secret".to_owned() } else { format!("invalid YAML: {cause}") };
    Diagnostic { fix: fix.map(str::to_owned), ..Diagnostic::unreadable(message).at(place) }
}
