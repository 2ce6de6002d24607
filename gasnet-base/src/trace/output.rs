//! A file of records. Only whole lines are appended to it, so ranks may share one.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Write as _;
use std::os::fd::AsFd;

use crate::settings::SettingInfo;
use crate::{Error, Rank, Result, warn};

const BUFFER_BYTES: usize = 64 << 10;
/// Free text is cut here, so that a line always fits the buffer and the exit need not allocate.
const LONGEST_TEXT: usize = 2000;
const LONGEST_LINE: usize = 3 * LONGEST_TEXT;

pub(super) struct Output {
    /// `None` after a failed write.
    file: Option<File>,
    path: String,
    buffer: String,
    pub is_eager: bool,
}

impl Output {
    /// Empties the file that the variable names. No rank writes before all have opened theirs.
    pub(super) fn open(variable: &SettingInfo, rank: Rank) -> Result<Self> {
        let path = variable.text().replace('%', &rank.to_string());
        let stderr = || std::io::stderr().as_fd().try_clone_to_owned().map(File::from);
        let (opened, mut is_eager) = match &*path {
            "stdout" => (std::io::stdout().as_fd().try_clone_to_owned().map(File::from), true),
            "stderr" | "-" => (stderr(), true),
            _ => (File::create(&path).and_then(|_| File::options().append(true).open(&path)), false),
        };
        let file = opened.or_else(|cause| {
            let fault = format!("{} names {path:?}, which cannot be written: {cause}", variable.name);
            crate::warn!("{fault}; stderr takes its place");
            is_eager = true;
            stderr().map_err(|_| Error::setting(format!("{fault}; choose another")))
        })?;
        Ok(Self { file: Some(file), path, buffer: String::with_capacity(BUFFER_BYTES + LONGEST_LINE), is_eager })
    }

    pub(super) fn line(&mut self, fields: fmt::Arguments<'_>) {
        let _ = writeln!(self.buffer, "{fields}");
        if self.is_eager || self.buffer.len() > BUFFER_BYTES {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        if let Some(Err(cause)) = self.file.as_mut().map(|file| file.write_all(self.buffer.as_bytes())) {
            warn!(
                "{} ends here, since it cannot be written ({}); free some space, or narrow its mask",
                self.path,
                cause.kind()
            );
            self.file = None;
        }
        self.buffer.clear();
    }
}

/// A client's text as one field: tabs and line ends become blanks.
pub(super) fn field(text: &str) -> impl fmt::Display {
    let text = text[..text.floor_char_boundary(LONGEST_TEXT)].trim_end();
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|letter| f.write_char(if letter.is_control() { ' ' } else { letter }))
    })
}
