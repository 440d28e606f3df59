//! The three formats.

use super::*;

#[test]
fn the_outline_shows_each_rule_with_its_backend() {
    let ran = offline(&["render", "-f", "-"], SHOP);
    let listener = "
    listener HTTP:80
      rule 1         if host shop.example.com and path /cart | /cart/*
                     forward to default/web:80
      default        respond 404
";
    assert!(
        ran.stdout.starts_with("Ingress default/shop\n") && ran.stdout.contains(listener),
        "{}",
        ran.stdout
    );
}

#[test]
fn the_flowchart_leads_from_the_load_balancer_to_the_service() {
    let chart = offline(&["render", "-f", "-", "-o", "mermaid"], SHOP).stdout;
    assert!(chart.starts_with("flowchart LR\n"));
    let node = |label: &str| {
        let line =
            chart.lines().find(|line| line.contains(label)).unwrap_or_else(|| panic!("{label}: {chart}"));
        line.trim().split(['[', '(']).next().unwrap().to_owned()
    };
    let way =
        ["application load balancer", "\"HTTP:80", "path /cart", "ip targets", "Service default/web:80"]
            .map(node);
    for step in way.windows(2) {
        assert!(chart.contains(&format!("{} --> {}\n", step[0], step[1])), "{step:?}: {chart}");
    }
}

#[test]
fn users_text_stays_text_in_every_format() {
    let body =
        "\u{1b}[2J\u{9b}\u{202e}\"]\nclick n1 \"x\" <img src=x> `a` %%{init}%% fa:fa-x #35; https://www.x";
    let action =
        json!({"type": "fixed-response", "fixedResponseConfig": {"statusCode": "200", "messageBody": body}});
    let input = stream(&[&Ingress::new("shop")
        .action("/", "odd", &action)
        .annotation(&format!("alb.ingress.kubernetes.io/{body}"), body)]);
    let input = input.replace('\u{9b}', "\\u009b");
    let [outline, json, chart] =
        ["text", "json", "mermaid"].map(|format| offline(&["render", "-f", "-", "-o", format], &input));
    for output in [&outline.stdout, &outline.stderr, &json.stdout, &chart.stdout] {
        assert!(output.contains("init") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
        assert!(!output.lines().any(|line| line.starts_with("click")), "{output}");
    }
    assert_eq!(json.spec("ListenerRule")["actions"][0]["fixedResponseConfig"]["messageBody"], body);
    let node = chart.stdout.lines().find(|line| line.contains("init")).unwrap().replace("<br/>", "");
    assert_eq!(node.matches('"').count(), 2, "{node}");
    assert!(
        !node.contains(['<', '`', '%'])
            && !["fa:", "://", "www."].iter().any(|markup| node.contains(markup))
            && node.contains("#35;35#59;"),
        "{node}"
    );
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let mut child = command(&["render", "-f", "-"]).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    child.stdin.take().unwrap().write_all(SHOP.as_bytes()).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}
