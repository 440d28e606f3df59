//! The text of the input files.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::Diagnostic;

const MAX_FILE_MIB: u64 = 32;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One file, or standard input.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The user named a folder, not this file, so it need not be a manifest.
    pub found_in_folder: bool,
    /// Where each line starts.
    line_starts: Vec<usize>,
}

/// A stretch of a source's text.
#[derive(Clone, Debug)]
pub struct Place {
    pub source: Arc<Source>,
    pub span: Range<usize>,
    /// Its lines may hold a Secret's data, so they are never shown.
    pub secret: bool,
}

impl Source {
    /// Reads a file; `-` is standard input.
    pub fn read(path: &Path, found_in_folder: bool) -> Result<Arc<Self>, Diagnostic> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let bytes =
            if is_stdin { read_bounded(io::stdin()) } else { File::open(path).and_then(read_bounded) };
        let bytes = bytes.map_err(|error| Diagnostic::unreadable(format!("cannot read {name}: {error}")))?;
        if bytes.len() as u64 > MAX_FILE_MIB << 20 {
            return Err(Diagnostic::unreadable(format!("{name} is over the limit of {MAX_FILE_MIB} MiB"))
                .fix(
                    "split it into several files, or leave out the kinds that play no part in load balancing",
                ));
        }
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self::new(name, &text, found_in_folder);
        if malformed {
            let at = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            return Err(Diagnostic::unreadable(format!("the text is not valid {}", encoding.name()))
                .at(Place { source, span: at..at, secret: true })
                .fix("save the file as UTF-8"));
        }
        Ok(source)
    }

    /// YAML reads all three line endings alike, so only one is kept.
    fn new(name: String, text: &str, found_in_folder: bool) -> Arc<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Arc::new(Self { name, text, found_in_folder, line_starts })
    }

    /// The line that holds an offset, counted from 1.
    fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// The whole lines that a span touches, without the last line break.
    pub fn lines_around(&self, span: &Range<usize>) -> Range<usize> {
        let start = self.line_starts.get(self.line_of(span.start) - 1).copied().unwrap_or_default();
        start..self.line_starts.get(self.line_of(span.end)).map_or(self.text.len(), |next| next - 1)
    }
}

impl Place {
    /// The line and column at which it starts, counted from 1.
    pub fn position(&self) -> (usize, usize) {
        let before = self.source.text.get(self.source.lines_around(&self.span).start..self.span.start);
        (self.source.line_of(self.span.start), before.unwrap_or_default().chars().count() + 1)
    }
}

fn read_bounded(from: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file, or every YAML and JSON file under a folder, in the order of their names.
pub fn read_all(path: &Path) -> Vec<Result<Arc<Source>, Diagnostic>> {
    if !path.is_dir() {
        return vec![Source::read(path, false)];
    }
    let found: Vec<_> = manifest_files(path)
        .map(|file| match file {
            Ok(file) => Source::read(&file, true),
            Err(error) => Err(Diagnostic::unreadable(format!("cannot read {}: {error}", path.display()))),
        })
        .collect();
    if found.is_empty() {
        let message = format!("{} holds no .yaml, .yml or .json file", path.display());
        return vec![Err(Diagnostic::unreadable(message))];
    }
    found
}

fn manifest_files(folder: &Path) -> impl Iterator<Item = walkdir::Result<PathBuf>> {
    let is_manifest = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && path.is_file()
    };
    WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
        .filter(move |path| path.as_deref().map_or(true, is_manifest))
}
