//! File operations whose errors name the path.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::Result;

pub const DATA: u32 = 0o644;
pub const PROGRAM: u32 = 0o755;

pub fn at<T>(path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|cause| format!("{}: {cause}", path.display()))
}

pub fn canonical(path: &Path) -> Result<PathBuf> {
    at(path, path.canonicalize())
}

/// Leaves an equal file alone, so that clients do not rebuild, and replaces another by renaming, so that a job that
/// has it mapped lives on.
pub fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result {
    if fs::read(path).is_ok_and(|old| old == content.as_ref()) {
        return Ok(());
    }
    replace(path, |new| fs::write(new, content).and_then(|()| fs::set_permissions(new, Permissions::from_mode(mode))))
}

pub fn copy(from: &Path, to: &Path, mode: u32) -> Result {
    write(to, at(from, fs::read(from))?, mode)
}

pub fn link(target: &str, path: &Path) -> Result {
    replace(path, |new| symlink(target, new))
}

fn replace(path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> Result {
    let new = path.with_added_extension(std::process::id().to_string());
    at(
        path,
        fs::create_dir_all(path.with_file_name("")).and_then(|()| create(&new)).and_then(|()| fs::rename(&new, path)),
    )
}

/// Removes a file if it is there.
pub fn remove(path: &Path) -> Result {
    if path.symlink_metadata().is_ok() { at(path, fs::remove_file(path)) } else { Ok(()) }
}

/// The files under `root`, relative to it.
pub fn list(root: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in at(root, fs::read_dir(root))? {
        let name = PathBuf::from(at(root, entry)?.file_name());
        if root.join(&name).is_dir() {
            found.extend(list(&root.join(&name))?.iter().map(|inner| name.join(inner)));
        } else {
            found.push(name);
        }
    }
    Ok(found)
}

/// Held until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    at(path, File::create(path).and_then(|file| file.lock().map(|()| file)))
}
