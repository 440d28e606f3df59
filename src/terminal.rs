//! Output for the subcommands: users' text stays text, and a reader that has gone is no error.

use std::fmt::Display;
use std::io::{self, Write};

use console::style;
use indicatif::{ProgressBar, ProgressFinish};

/// How a command writes its result.
#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Format {
    Text,
    Json,
}

/// The text with everything that a terminal would act on, line breaks included, written as an escape.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// One line of JSON. The characters that JSON allows bare but a terminal would act on are escaped too.
pub fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if is_active(character) {
            line.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    Ok(line)
}

/// Controls, and the marks that break lines or reorder text.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes a result to stdout.
pub fn emit(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub fn diagnose(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Shows on stderr, if that is a terminal, that work goes on. It is cleared when dropped.
pub fn spinner(message: &str) -> ProgressBar {
    let spinner =
        ProgressBar::new_spinner().with_message(printable(message)).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    spinner
}

/// Indented headings and labelled values, with all values in one column.
#[derive(Debug, Default)]
pub struct Outline(String);

impl Outline {
    const VALUE_COLUMN: usize = 21;

    pub fn heading(&mut self, depth: usize, title: &str, detail: &str) {
        self.0 += &format!("{}{}", "  ".repeat(depth), style(printable(title)).bold());
        if !detail.is_empty() {
            self.0 += &format!("  ({})", printable(detail));
        }
        self.0.push('\n');
    }

    /// One line for each value, and so none if there are none.
    pub fn field(&mut self, depth: usize, label: &str, values: impl IntoIterator<Item = impl Display>) {
        let mut label = format!("{}{}", "  ".repeat(depth), printable(label));
        for value in values {
            let padded = format!("{:width$}", std::mem::take(&mut label), width = Self::VALUE_COLUMN - 1);
            self.0 += &format!("{} {}\n", style(padded).cyan(), printable(&value.to_string()).trim_end());
        }
    }

    pub fn finish(self) -> String {
        self.0
    }
}
