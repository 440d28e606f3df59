//! Annotation tables, and reading an object's annotations by them.
//!
//! Each front end declares one [`Table`]. Its rows give the typed keys that the builder reads, the
//! reference page and the spelling hints, so the three cannot disagree.

mod grammar;
mod json;
mod reader;
mod table;

pub use grammar::{Grammar, List, Map, OneOf};
pub use json::Json;
pub use reader::Annotations;
pub(crate) use table::annotation_table;
pub use table::{Key, Row, Table};

/// The candidate that `text` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(text: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No candidate is longer, and the distance costs the product of the lengths.
    let text: String = text.chars().take(128).flat_map(char::to_lowercase).collect();
    (candidates.into_iter())
        .map(|candidate| {
            (strsim::normalized_damerau_levenshtein(&text, &candidate.to_lowercase()), candidate)
        })
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
