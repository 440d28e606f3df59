//! The tables in docs/annotations.md are generated. `UPDATE_DOCS=1` rewrites them.

use albatross_translate::{controls, ingress, service};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/annotations.md");

#[test]
fn the_reference_page_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let mut wanted = page.clone();
    for (name, table) in [
        ("ingress", &ingress::TABLE),
        ("service", &service::TABLE),
        ("own", &controls::TABLE),
        ("sharing", &ingress::sharing::TABLE),
        ("class", &ingress::existing::TABLE),
    ] {
        let marker = format!("<!-- generated: {name} -->\n");
        let start = wanted.find(&marker).unwrap() + marker.len();
        let end = start + wanted[start..].find("<!-- end -->").unwrap();
        wanted.replace_range(start..end, &format!("\n{}\n", table.markdown()));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/annotations.md is stale: run this test with UPDATE_DOCS=1");
    }
}
